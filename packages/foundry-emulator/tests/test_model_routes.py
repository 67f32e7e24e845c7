"""Chat completions and embeddings, through the openai package."""

import math
import random

import openai
import pytest
from huggingface_hub import try_to_load_from_cache
from pydantic import BaseModel

from foundry_emulator import Call, Refusal
from foundry_emulator.embeddings import Embedder
from foundry_emulator.emulator import DEFAULT_EMBEDDINGS
from support.projects import need

QUESTION = {"role": "user", "content": "What is the weather in Oslo?"}
CHAT = {"model": "test-model", "messages": [QUESTION]}


class Weather(BaseModel):
    """The weather in a city."""

    city: str


@pytest.fixture(params=["plain", "streamed"])
def complete(request, sdk):
    def complete(**options):
        if request.param == "plain":
            return sdk.chat.completions.parse(**CHAT | options)
        usage = {"stream_options": {"include_usage": True}}
        with sdk.chat.completions.stream(**CHAT | options | usage) as stream:
            return stream.get_final_completion()

    return complete


def test_the_stand_in_calls_a_tool_and_quotes_its_result(complete, emulator):
    tools = [openai.pydantic_function_tool(Weather, name="get_weather")]
    (first,) = complete(tools=tools).choices
    (call,) = first.message.tool_calls
    assert first.finish_reason == "tool_calls"
    assert call.function.parsed_arguments == Weather(city="Oslo")

    result = {"role": "tool", "tool_call_id": call.id, "content": "17 degrees"}
    second = complete(tools=tools, messages=[QUESTION, first.message, result])
    assert "17 degrees" in second.choices[0].message.content
    assert second.choices[0].finish_reason == "stop"
    assert second.usage.total_tokens > second.usage.prompt_tokens > 0
    assert emulator.store.responses.count() == 0


def test_a_schema_is_filled_or_refused(complete, script):
    model = script({"city": "Oslo"}, Refusal("No."))
    assert complete(response_format=Weather).choices[0].message.parsed == Weather(city="Oslo")
    assert model.prompts[0].format["schema"]["required"] == ["city"]
    assert complete(response_format=Weather).choices[0].message.refusal == "No."


def test_settings_reach_the_model(complete, script):
    model = script([Call("a", {"city": "Oslo"}), Call("a", {"city": "Rome"})])
    tools = [openai.pydantic_function_tool(Weather, name=name) for name in "ab"]
    sampling = {"seed": 7, "temperature": 0.5, "presence_penalty": 1}
    choice = {"type": "function", "function": {"name": "a"}}
    options = {"tools": tools, "tool_choice": choice, "parallel_tool_calls": False}
    assert len(complete(**sampling, **options).choices[0].message.tool_calls) == 1
    (prompt,) = model.prompts
    assert {key: prompt.definition[key] for key in sampling} == sampling
    assert [tool.name for tool in prompt.tools] == ["a"]
    assert prompt.tool_required


def test_an_answer_ends_at_a_stop_however_it_is_split(sdk, script):
    text = "One EN two END three STOP"
    rng = random.Random(0)
    for _ in range(10):
        cuts = sorted(rng.sample(range(1, len(text)), 6))
        script([text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)])
        completion = sdk.chat.completions.create(stop=["STOP", "END"], **CHAT)
        assert completion.choices[0].message.content == "One EN two "


def test_an_answer_ends_at_its_limit_of_tokens(sdk, script):
    script("One two three")
    (choice,) = sdk.chat.completions.create(max_completion_tokens=2, **CHAT).choices
    assert (choice.message.content, choice.finish_reason) == ("One two ", "length")


def test_a_failure_is_raised_by_the_client(complete, script):
    model = script()
    with pytest.raises(openai.APIError, match="the script does not have"):
        complete()
    model.unexpected = 0
    with pytest.raises(openai.NotFoundError, match="FOUNDRY_EMULATOR_DEPLOYMENTS"):
        complete(model="other")


def test_the_account_serves_models_too(api):
    assert api.post(api.base_url.join("/openai/v1/chat/completions"), json=CHAT).status_code == 200


def test_embeddings_are_refused_by_name_when_off_or_not_installed(sdk, monkeypatch):
    with pytest.raises(openai.BadRequestError, match="FOUNDRY_EMULATOR_EMBEDDINGS is off"):
        sdk.embeddings.create(model="test-model", input="Text")
    monkeypatch.setattr("foundry_emulator.embeddings.find_spec", lambda name: None)
    with pytest.raises(openai.BadRequestError, match="extra `embeddings`"):
        sdk.embeddings.create(model="test-model", input="Text")


@pytest.fixture
def embed(sdk, emulator):
    cached = try_to_load_from_cache(DEFAULT_EMBEDDINGS, "tokenizer_config.json")
    need(cached, f"{DEFAULT_EMBEDDINGS} in the Hugging Face cache")
    emulator.embedder = Embedder(DEFAULT_EMBEDDINGS)

    def embed(texts, **options):
        found = sdk.embeddings.create(model="test-model", input=texts, **options)
        return [entry.embedding for entry in found.data]

    return embed


@pytest.mark.slow
def test_embeddings_are_near_for_near_meanings(embed):
    refund, money_back, parking = embed(["A full refund", "My money back", "Bicycle parking"])
    assert math.dist(refund, money_back) < math.dist(refund, parking)
    assert embed("A full refund", encoding_format="float") == [pytest.approx(refund, abs=1e-5)]
    for dimensions in (64, 1536):
        (vector,) = embed("A full refund", dimensions=dimensions)
        assert len(vector) == dimensions
        assert math.hypot(*vector) == pytest.approx(1)


def test_tokens_are_embedded_as_their_text(embed, monkeypatch):
    import tiktoken

    # The real vocabulary is a download.
    ranks = {b"full": 0, b" refund": 1}
    vocabulary = tiktoken.Encoding("two", pat_str=".", mergeable_ranks=ranks, special_tokens={})
    monkeypatch.setattr(tiktoken, "get_encoding", {"cl100k_base": vocabulary}.get)
    assert embed([[0, 1]]) == embed([0, 1]) == embed("full refund")
    for refused in ([[7]], [], [""], ["a"] * 2049, "a" * 40_000):
        with pytest.raises(openai.BadRequestError):
            embed(refused)


def test_the_azure_client_names_its_deployment_in_the_path(api):
    client = openai.AzureOpenAI(
        azure_endpoint=str(api.base_url.copy_with(path="/")),
        azure_deployment="test-model",
        azure_ad_token="any",
        api_version="2024-10-21",
        http_client=api,
    )
    answer = client.chat.completions.create(**CHAT | {"model": "the-name-of-its-model"})
    assert answer.model == "test-model"


def test_json_mode_needs_the_word_in_a_message(sdk):
    json_mode = {"response_format": {"type": "json_object"}}
    with pytest.raises(openai.BadRequestError, match="the word 'json'"):
        sdk.chat.completions.create(**CHAT | json_mode)
    messages = [{"role": "system", "content": "Answer in JSON."}, QUESTION]
    answer = sdk.chat.completions.create(**CHAT | json_mode | {"messages": messages})
    assert answer.choices[0].message.content.startswith("{")


def test_parameters_that_ask_for_nothing_are_accepted(sdk):
    idle = {"logit_bias": {}, "modalities": ["text"], "messages": [{"role": "user", "content": ""}]}
    assert sdk.chat.completions.create(**CHAT | idle).choices[0].finish_reason == "stop"
    with pytest.raises(openai.BadRequestError, match="logit_bias"):
        sdk.chat.completions.create(**CHAT, logit_bias={"1": 5})


def test_a_client_can_send_a_refusal_back_with_its_next_question(api, script):
    script(Refusal("I cannot."), "Yes.")
    refused = api.respond(input=[QUESTION]).json()["output"]
    assert api.respond(input=[QUESTION, *refused, QUESTION]).json()["status"] == "completed"
