"""Credentials, and `agents doctor`."""

import os

import pytest
from azure.identity import aio as identity

from foundry_agents.client.credentials import credential, describe
from foundry_agents.client.store import Store
from foundry_agents.settings import read_settings
from support.servers import closed_port_url

ENDPOINT = "https://a.services.ai.azure.com/api/projects/p"


def unwell(project, status):
    checks = project.json("doctor", status=status)["checks"]
    return {
        check["name"]: check["detail"] + check["fix"] for check in checks if check["status"] != "ok"
    }


def test_managed_identity_is_chosen_only_inside_azure(project, monkeypatch):
    monkeypatch.setattr(identity, "ManagedIdentityCredential", lambda **options: options)
    stray = {"AZURE_CLIENT_ID": "app", "AZURE_CLIENT_SECRET": "x", "AZURE_TENANT_ID": "t"}
    chain = credential(read_settings(project.root, stray)).credentials
    assert [(type(link).__name__, link.tenant_id) for link in chain] == [
        ("AzureDeveloperCliCredential", "t"),
        ("AzureCliCredential", "t"),
    ]
    assert credential(
        read_settings(project.root, stray | {"IDENTITY_ENDPOINT": "x", "IDENTITY_HEADER": "y"})
    ) == {"client_id": "app"}


@pytest.mark.slow
@pytest.mark.anyio
async def test_the_identity_is_shown_without_its_token(project, azure):
    async with credential(read_settings(project.root)) as chain:
        token = (await chain.get_token("https://ai.azure.com/.default")).token
    assert describe(token) == "Signed in as user@contoso.test (object object-1, tenant tenant-1)."


@pytest.mark.slow
def test_signed_out_is_explained_before_any_request(project, azure):
    azure.azd["signed_out"] = True
    azure.set()
    project.agent("a")
    project.write(".env", f"FOUNDRY_PROJECT_ENDPOINT={ENDPOINT}\nFOUNDRY_MODEL_NAME=m")
    result = project.json("ask", "a", "Hi", status=1)
    assert (result["target"], result["last_error"]["code"], "azd auth login" in result["hint"]) == (
        "azure",
        "not_signed_in",
        True,
    )
    assert project.json("doctor", status=1)["checks"][-1]["name"] == "identity"


def test_doctor(samples, wired, agents):
    assert samples.json("doctor", "--local")["target"] == "local"
    assert "WEATHER_API_URL is not set" in unwell(samples, 0)["agent tourist"]
    agents.faults.inject("unauthorized", path="GET /agents")
    assert "Foundry User" in unwell(samples, 1)["roles"]
    os.environ.update(FOUNDRY_MODEL_NAME="typo", WEATHER_API_URL=closed_port_url())
    found = unwell(samples, 1)
    assert "wins over" in found["settings"]
    assert "There are: test-model" in found["deployment"]
    assert "cannot be reached" in found["agent forecaster"]
    assert "'weather' did not answer" in found["agent concierge"]


def test_it_proves_the_store_and_leaves_nothing_there(wired, agents, monkeypatch):
    wired.agent("guide")
    assert "state store" not in unwell(wired, 0)
    used = [line.split()[0] for line in agents.emulator.store_requests if "/doctor/" in line]
    assert used == ["PUT", "GET", "PUT", "PUT", "GET", "DELETE"]

    write = Store.write

    async def write_whatever_is_there(store, name, value, replaces):
        return await write(store, name, value, replaces=await store.read(name))

    monkeypatch.setattr(Store, "write", write_whatever_is_there)
    assert "conditions of a write" in unwell(wired, 1)["state store"]


def test_a_teammate_is_shown_the_command_for_each_role(wired, agents, monkeypatch):
    monkeypatch.setattr("foundry_agents.doctor.claims", lambda token: {"oid": "object-1"})
    agents.faults.inject("unauthorized", path="GET /agents")
    agents.faults.inject("unauthorized", path="PUT /state")
    found = unwell(wired, 1)
    assert "Foundry User" in found["roles"]
    for part in (
        "--role ba92f5b4-",
        "--assignee object-1 ",
        '/blobServices/default/containers/state"',
    ):
        assert part in found["state store"]


def test_a_project_without_a_store_is_told_how_to_get_one(wired, monkeypatch):
    monkeypatch.setattr("foundry_agents.client.connection.Connection.store", None)
    wired.agent("guide")
    assert "existing-project.bicep" in unwell(wired, 0)["state store"]


def test_it_explains_a_pasted_error(project):
    error = "ERROR: SubscriptionIsOverQuotaForSku"
    assert project.cli("doctor", "--explain", error).stdout.startswith("The subscription has no")
    assert project.json("doctor", "--explain", error)["checks"][0]["status"] == "warning"
    assert "DEPLOY_API false" in project.cli("doctor", "--explain", "-", input=error).stdout
    assert "Not a known error" in project.cli("doctor", "--explain", "Hello", status=1).stdout


@pytest.mark.slow
def test_it_says_what_is_not_released_and_changes_nothing(wired, agents):
    wired.agent("guide", "tools:", "  - file_search: knowledge")
    wired.write("knowledge/london.md", "It rains.")
    assert "Nothing is released" in unwell(wired, 0)["release"]
    wired.cli("apply", "--yes")
    assert unwell(wired, 0) == {}

    wired.write("knowledge/london.md", "It pours.")
    wired.agent("second")
    agents.emulator.requests.clear()
    agents.emulator.store_requests.clear()
    said = unwell(wired, 0)["release"]
    for part in ("Release 1 is served", "london.md", "second", "agents apply"):
        assert part in said
    requests = [*agents.emulator.requests, *agents.emulator.store_requests]
    assert {line.split()[0] for line in requests if "/state/doctor/" not in line} == {"GET"}

    wired.cli("destroy", "--yes")
    assert "Nothing is released" in unwell(wired, 0)["release"]


def test_it_names_a_pin(wired, http):
    wired.agent("guide")
    wired.cli("apply", "--yes")
    wired.agent("guide", body="Guide the user.")
    wired.cli("apply", "--yes")
    rule = {"type": "FixedRatio", "agent_version": "1", "traffic_percentage": 100}
    pin = {"agent_endpoint": {"version_selector": {"version_selection_rules": [rule]}}}
    http.patch("/agents/shop-guide", json=pin).raise_for_status()
    assert "guide is pinned to version 1" in unwell(wired, 0)["pin"]


def test_it_names_a_connection_that_is_missing(wired):
    document = {"openapi": "3.0.3", "info": {"title": "Shop", "version": "1"}}
    scheme = {"type": "apiKey", "in": "header", "name": "X-Key"}
    document |= {"security": [{"key": []}], "components": {"securitySchemes": {"key": scheme}}}
    get = {"operationId": "list", "responses": {"200": {"description": "ok"}}}
    wired.write("api.json", document | {"paths": {"/orders": {"get": get}}})
    entry = f"  - {{openapi: api.json, server: '{closed_port_url()}', connection: orders}}"
    wired.agent("clerk", "tools:", entry)
    assert "FOUNDRY_CONNECTION_<NAME>" in unwell(wired, 1)["release"]


def test_it_shows_no_secret(wired):
    wired.write(".env", wired.read(".env") + "SHOP_KEY=s3cret/value+1\n")
    wired.write("tools/leaky.py", "import os\nraise ValueError(os.environ['SHOP_KEY'])\n")
    wired.agent("clerk", "tools:", "  - function: tools.leaky:look_up")
    for flags in ([], ["--json"]):
        shown = wired.cli("doctor", *flags, status=1).output
        assert "ValueError" in shown
        assert "s3cret" not in shown
