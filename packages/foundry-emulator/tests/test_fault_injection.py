"""Each injected fault looks to the openai package as Azure's is reported to look."""

import openai
import pytest

from foundry_emulator import Emulator, EmulatorError

ASK = {"model": "test-model", "input": "Hello"}


def test_occasions_are_skipped_and_then_failed(api, emulator):
    emulator.faults.inject("server_error", skip=1, times=2)
    assert api.get("/agents").status_code == 200
    assert [api.respond(input="Hi").status_code for _ in range(4)] == [200, 500, 500, 200]


def test_an_unknown_fault_is_named(emulator):
    with pytest.raises(ValueError, match=r"'slow'.*rate_limit"):
        emulator.faults.inject("slow")


@pytest.mark.parametrize(
    ("kind", "code", "wait"),
    [("throttled_stream", "too_many_requests", "20"), ("no_capacity", "no_capacity", None)],
)
def test_a_stream_is_throttled_behind_a_200(sdk, emulator, kind, code, wait):
    emulator.faults.inject(kind, retry_after=20, times=2)
    stream = sdk.responses.create(stream=True, **ASK)
    assert stream.response.status_code == 200
    assert stream.response.headers.get("Retry-After") == wait
    assert next(stream).type == "response.created"
    failed = next(stream)
    assert (failed.type, failed.response.error) == ("response.failed", None)
    with pytest.raises(openai.APIError) as raised:
        next(stream)
    assert (raised.value.type, raised.value.code) == ("too_many_requests", code)

    with pytest.raises(openai.RateLimitError):
        sdk.responses.create(**ASK)
    assert emulator.store.responses.count() == 0


def test_a_dropped_stream_breaks_and_a_cut_one_ends_early(sdk, emulator):
    emulator.faults.inject("dropped_stream")
    seen = []
    with pytest.raises(openai.APIConnectionError):
        seen.extend(event.type for event in sdk.responses.create(stream=True, **ASK))
    assert seen[-1] == "response.output_text.delta"

    emulator.faults.inject("cut_stream")
    *_, last = sdk.responses.create(stream=True, **ASK)
    assert last.type == "response.output_item.done"


def test_a_full_context_window_fails_unless_truncation_is_on(sdk, emulator):
    emulator.faults.inject("context_length", times=2)
    assert sdk.responses.create(truncation="auto", **ASK).status == "completed"
    with pytest.raises(openai.BadRequestError) as raised:
        sdk.responses.create(**ASK)
    assert raised.value.code == "context_length_exceeded"


def test_the_filter_names_its_category(api, emulator):
    emulator.faults.inject("content_filter")
    (verdict,) = api.respond(input="Hi").json()["error"]["content_filters"]
    results = verdict["content_filter_results"]
    assert [name for name in results if results[name]["filtered"]] == ["violence"]


@pytest.mark.slow
def test_a_slow_model_outlasts_a_callers_patience(sdk, emulator):
    emulator.faults.model_latency = 0.4
    with pytest.raises(openai.APITimeoutError):
        sdk.responses.create(timeout=0.05, **ASK)


def test_the_models_latency_is_also_a_setting(tmp_path):
    emulator = Emulator(tmp_path, {"FOUNDRY_EMULATOR_MODEL_LATENCY": "1.5"})
    emulator.close()
    assert emulator.faults.model_latency == 1.5
    for text in ("1s", "-1", "nan", "1,5"):
        with pytest.raises(EmulatorError, match="FOUNDRY_EMULATOR_MODEL_LATENCY must be a number"):
            Emulator(tmp_path, {"FOUNDRY_EMULATOR_MODEL_LATENCY": text})


def test_a_conflict_changes_nothing_and_passes(api, emulator):
    api.add_version("a")
    emulator.faults.inject("conflict", path="DELETE /agents")
    refusal = api.delete("/agents/a")
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (409, "conflict")
    assert api.delete("/agents/a").status_code == 200
