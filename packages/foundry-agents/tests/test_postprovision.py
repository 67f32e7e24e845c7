"""What follows provisioning, in this process. tests/test_journey.py runs it as azd's hook."""

import json
import os
import ssl

import pytest
from starlette.responses import JSONResponse

from foundry_agents.provision import postprovision
from foundry_agents.provision.parameters import renew_names
from foundry_agents.settings import read_settings
from foundry_emulator import Server
from foundry_emulator.app import create_app
from support.arm_template import deploy
from support.projects import REPO
from support.servers import serve
from weather_api.app import app as weather

pytestmark = pytest.mark.slow

DEPLOY = "deploy --all --no-prompt"


@pytest.fixture
def api():
    with Server(weather) as server:
        yield server


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(postprovision, "FIRST_PAUSE", 0.01)


def provision_resources(azure, agents, api):
    _, outputs = deploy(REPO / "infra", **azure.azd["values"])
    outputs["FOUNDRY_PROJECT_ENDPOINT"] = agents.settings["FOUNDRY_PROJECT_ENDPOINT"]
    outputs["WEATHER_API_URL"] = outputs["WEATHER_API_URL"] and api.url
    outputs["APPLICATIONINSIGHTS_CONNECTION_STRING"] = ""  # no Azure exporter may run in a test
    outputs["ROLE_ASSIGNMENTS"] = json.dumps(outputs["ROLE_ASSIGNMENTS"])
    agents.emulator.deployments[:] = [outputs["FOUNDRY_MODEL_NAME"]]
    azure.set(**outputs)


def test_the_azure_client_signs_in_and_uses_https(samples, azure, agents, monkeypatch):
    """The client for Azure, made to take a loopback emulator for a remote project."""
    tokens = set()
    inner = create_app(agents.emulator)

    async def app(scope, receive, send):
        tokens.add(dict(scope.get("headers", [])).get(b"authorization", b"")[:9])
        await inner(scope, receive, send)

    trusting = ssl.create_default_context(cafile=azure.bundle)
    monkeypatch.setattr("foundry_agents.client.connection.is_loopback", lambda url: False)
    monkeypatch.setattr("foundry_agents.web._tls", lambda: trusting)
    with Server(app, certificate=azure.certificate) as server:
        endpoint = f"{server.url}/api/projects/local"
        os.environ.update(agents.settings, FOUNDRY_PROJECT_ENDPOINT=endpoint, AZURE_TENANT_ID="t")
        report = samples.json("smoke_test", "function", "file-search", "pipeline")
    assert (report["target"], tokens - {b""}) == ("azure", {b"Bearer ey"})
    assert len(azure.azd_calls) == 2  # one for each of the SDK's two HTTP stacks
    for call in azure.azd_calls:
        assert "--scope https://ai.azure.com/.default" in call
        assert "--tenant-id t" in call


def test_without_the_api_or_roles_the_rest_still_works(samples, azure, agents, api):
    azure.set(DEPLOY_API="false", ASSIGN_ROLES="false")
    provision_resources(azure, agents, api)
    shown = samples.cli("postprovision").stdout
    assert shown.count("az role assignment create --role") == 4
    assert shown.count("Left out") == 4
    assert "Release 1 is served" in shown
    assert DEPLOY not in azure.azd_calls
    statuses = [check["status"] for check in samples.json("smoke_test", status=1)["checks"]]
    assert statuses.count("skipped") == 5
    assert set(statuses) == {"passed", "skipped"}
    samples.edit("agents/umbrella.agent.md", "You tell", "Tell")
    changes = samples.json("apply", "--yes", status=2)["changes"]
    assert [change["action"] for change in changes] == ["update"]


def test_transient_errors_of_a_deploy_are_waited_out(samples, azure, agents, api):
    azure.azd["deploy_errors"] = [
        "ERROR: unable to find a resource tagged with 'azd-service-name: api'",
        "ERROR: deployment was partially successful: ",
        "ERROR: deployment was cancelled due to another deployment being in progress",
        "RESPONSE 502: 502 Bad Gateway",
        "RESPONSE 503: 503 Site Unavailable",
        "Downloading a.whl (503 kB)\nDownloading b.whl (403 kB)\nERROR: the build failed",
    ]
    provision_resources(azure, agents, api)
    assert "`azd deploy` failed" in samples.cli("postprovision", status=1).stderr
    assert azure.azd_calls.count(DEPLOY) == 6


def test_a_failure_says_what_is_done_and_resuming_removes_nothing(samples, azure, agents, api):
    azure.azd["deploy_errors"] = [
        "ERROR: storage answered 403",
        "ERROR: SubscriptionIsOverQuotaForSku",
    ]
    provision_resources(azure, agents, api)
    said = samples.cli("postprovision", status=1).stderr
    for part in ("DEPLOY_API false", ".env is written.", "uv run scripts/postprovision.py"):
        assert part in said
    assert api.url in samples.read(".env")
    assert azure.azd_calls.count(DEPLOY) == 2  # only the new role was waited for

    agents.faults.inject("unauthorized", times=99, path="GET /deployments")
    said = samples.cli("postprovision", "--wait", "0.2", status=1).stderr
    assert "the code is deployed." in said
    assert "Foundry User" in said

    agents.faults.pending.clear()
    samples.cli("postprovision")
    released = agents.emulator.store.agents.count()
    assert released >= len(list(samples.root.glob("agents/*.agent.md")))
    (samples.root / "agents/packer.agent.md").unlink()
    assert "Release 1 is served, after 0 changes" in samples.cli("postprovision").stdout
    assert agents.emulator.store.agents.count() == released


def test_before_provisioning_it_claims_nothing(samples, azure):
    said = samples.cli("postprovision", status=2).stderr
    assert "uv run azd up" in said
    assert "Done so far" not in said


def test_names_are_renewed_although_azd_kept_the_outputs(samples, azure):
    azure.set(FOUNDRY_PROJECT_ENDPOINT="https://a.services.ai.azure.com/api/projects/p")
    renew_names(samples.root)
    assert azure.saved_values()["AZURE_NAME_SALT"]


@pytest.mark.parametrize("skip_release", ["true", "false"])
def test_it_waits_for_the_role_on_the_store(samples, azure, agents, api, skip_release):
    azure.set(SKIP_RELEASE=skip_release)
    provision_resources(azure, agents, api)
    agents.faults.inject("unauthorized", times=3, path="GET /state")
    assert samples.cli("postprovision").stdout.count("AuthorizationPermissionMismatch") == 3
    settings = read_settings(samples.root)
    assert settings.store_url() == azure.saved_values()["STATE_STORE_URL"]


@pytest.mark.parametrize(
    "message",
    [
        "Public access is disabled. Please configure private endpoint.",
        "Access denied due to Virtual Network/Firewall rules.",
    ],
)
def test_a_closed_network_is_named_at_once(samples, azure, agents, api, message):
    provision_resources(azure, agents, api)
    refusal = JSONResponse({"error": {"code": "403", "message": message}}, 403)
    with serve(lambda request, body: refusal) as closed:
        azure.set(FOUNDRY_PROJECT_ENDPOINT=f"{closed.url}/api/projects/p")
        said = samples.cli("postprovision", "--wait", "1", status=1).output
    assert "refuses this network" in said
    assert "Foundry User" not in said
    assert len(closed.seen) == 1


def test_a_deploy_that_a_policy_forbids_is_not_tried_again(samples, azure, agents, api):
    azure.azd["deploy_errors"] = ["RESPONSE 403: ERROR CODE: RequestDisallowedByPolicy"]
    provision_resources(azure, agents, api)
    assert "exemption" in samples.cli("postprovision", status=1).stderr


@pytest.mark.parametrize(
    ("switch", "left"), [("true", ["app-insights", "mine"]), ("false", ["mine"])]
)
def test_foundrys_traces_stop_with_their_switch(samples, azure, agents, api, switch, left):
    azure.lists["connections"] = [{"name": "app-insights"}, {"name": "mine"}]
    azure.set(CONNECT_FOUNDRY_TRACES=switch, SKIP_RELEASE="true")
    provision_resources(azure, agents, api)
    samples.cli("postprovision")
    assert [connection["name"] for connection in azure.lists["connections"]] == left
