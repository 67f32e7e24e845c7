"""What each setting of the azd environment makes the Bicep deploy."""

import json
import re

import pytest
import yaml

from support.arm_template import compile_bicep, deploy, of
from support.infra import (
    EVERYTHING,
    INFRA,
    MANUAL,
    SEARCH_GROUP,
    SEARCH_ID,
    deploy_everything,
    own_name,
)
from support.projects import REPO, TEMPLATED

pytestmark = pytest.mark.slow


def test_parameters_match_what_azd_passes():
    passed = json.loads((INFRA / "main.parameters.json").read_text())["parameters"]
    declared = compile_bicep(INFRA)[0]["parameters"]
    assert passed.keys() == declared.keys()
    assert declared["apiKey"]["type"] == "securestring"
    assert declared["extraApiKeys"]["type"] == "secureObject"
    settings = set(re.findall(r"\$\{(\w+)", json.dumps(passed)))
    settings -= {"AZURE_PRINCIPAL_ID", "AZURE_PRINCIPAL_TYPE", "BUDGET_START_DATE"}  # never chosen
    workflow = (TEMPLATED / ".github/workflows/release.yml").read_text()
    assert [name for name in settings if f"{name}: ${{{{" not in workflow] == []
    manual = MANUAL + (REPO / "docs/network.md").read_text("utf-8")
    chosen = settings - {"AZURE_ENV_NAME", "AZURE_LOCATION"}  # azd asks for these itself
    assert [name for name in chosen if not re.search(rf"\b{name}\b", manual)] == []
    pipeline = yaml.safe_load((TEMPLATED / "azure.yaml").read_text())["pipeline"]
    copied = {*pipeline["variables"], *pipeline["secrets"], "AZURE_ENV_NAME", "AZURE_LOCATION"}
    assert settings <= copied


def test_the_groups_tags_hold_the_shared_settings_but_no_key_or_address():
    resources, _ = deploy_everything(
        INFRA,
        ALERT_EMAIL="ann@example.com",
        CHAT_API_SCOPE=f"api://{'a' * 250}/Read",
        STRICT_GUARDRAILS="true",
    )
    assert of(resources, "resourceGroups")[0]["tags"] == {
        "azd-env-name": "dev",
        "name-salt": "",
        "setting-ALERT_EMAIL": "(not shown)",
        "setting-CHAT_API_SCOPE": "(not shown)",
        "setting-CONNECT_FOUNDRY_TRACES": "true",
        "setting-DEPLOY_AGENT_HOST": "true",
        "setting-STRICT_GUARDRAILS": "true",
    }


def test_any_number_of_models_and_keys():
    resources, outputs = deploy_everything(INFRA)
    models = [(one["properties"]["model"], one["sku"]) for one in of(resources, "deployments")]
    assert [(model["version"], sku["name"], sku["capacity"]) for model, sku in models] == [
        ("2026-03-17", "GlobalStandard", 50),
        ("2025-12-11", "GlobalStandard", 20),
        ("1", "Standard", 50),
    ]
    keys = {
        own_name(connection): connection["properties"]["credentials"]["keys"]
        for connection in of(resources, "connections")
        if connection["properties"]["category"] == "CustomKeys"
    }
    assert keys == {
        "billing": {"Authorization": "Bearer s3cret-2"},
        "shop": {"X-API-Key": "s3cret"},
        "stock": {"X-API-Key": "s3cret-3"},
    }
    assert "s3cret" not in json.dumps(outputs)
    resources, _ = deploy_everything(INFRA, AZURE_MODEL_NAME="gpt-5.2")
    assert list(map(own_name, of(resources, "deployments"))) == [
        "gpt-5.2",
        "text-embedding-3-small",
    ]


def test_foundry_gets_no_connection_for_its_traces_unless_asked():
    assert of(deploy(INFRA)[0], "connections") == []
    (connection,) = of(deploy(INFRA, CONNECT_FOUNDRY_TRACES="true")[0], "connections")
    assert connection["properties"]["category"] == "AppInsights"
    assert connection["properties"]["isSharedToAll"] is True
    assert connection["apiVersion"] == "2025-04-01-preview"


def test_a_search_service_is_connected_without_a_key_and_never_made():
    resources, _ = deploy(INFRA, AI_SEARCH_RESOURCE_ID=SEARCH_ID)
    (connection,) = of(resources, "connections")
    assert own_name(connection) == "search"
    assert connection["properties"] == {
        "category": "CognitiveSearch",
        "authType": "AAD",
        "isSharedToAll": True,
        "target": "https://finder.search.windows.net",
        "metadata": {"ApiType": "Azure", "ResourceId": SEARCH_ID},
    }
    theirs = [resource for resource in resources if resource["group"] == SEARCH_GROUP]
    assert theirs == of(theirs, "roleAssignments")
    assert len(theirs) == 2
    assert of(resources, "searchServices") == []
    assert len(of(resources, "resourceGroups")) == 1  # `azd down` deletes each that is declared

    resources, outputs = deploy(INFRA, AI_SEARCH_RESOURCE_ID=SEARCH_ID, ASSIGN_ROLES="false")
    assert of(resources, "roleAssignments") == []
    assert [grant["scope"] for grant in outputs["ROLE_ASSIGNMENTS"]].count(SEARCH_ID) == 2


@pytest.mark.parametrize(
    ("name", "key"), [("api", "site"), ("chat", "site"), ("foundry", "account")]
)
def test_what_a_provider_validates_is_known_before_it_is_deployed(name, key):
    module = compile_bicep(INFRA)[0]["resources"][name]["properties"]["template"]
    properties = json.dumps(module["resources"][key]["properties"])
    assert "reference(" not in properties
    for variable in re.findall(r"variables\('(\w+)'\)", properties):
        assert "reference(" not in str(module["variables"][variable])


def test_a_function_app_waits_for_its_container():
    resources, _ = deploy(INFRA)
    (site,) = of(resources, "sites")
    (container,) = [one for one in of(resources, "containers") if own_name(one) == "package"]
    assert container["name"] in site["after"]


@pytest.mark.parametrize(
    ("values", "version"),
    [
        ({}, "2026-03-17"),
        ({"AZURE_MODEL_NAME": "gpt-5.2"}, "2025-12-11"),
        ({"AZURE_MODEL_NAME": "new"}, None),
        ({"AZURE_MODEL_VERSION": "1"}, "1"),
    ],
)
def test_the_version_follows_the_model(values, version):
    resources, outputs = deploy(INFRA, **values)
    (model,) = of(resources, "deployments")
    assert (model["properties"]["model"]["version"], model["name"].partition("/")[2]) == (
        version,
        outputs["FOUNDRY_MODEL_NAME"],
    )


def test_the_switches():
    off = {"DEPLOY_API": "false", "ASSIGN_ROLES": "false"}
    resources, outputs = deploy(INFRA, **off, WEATHER_API_URL="https://mine.test")
    assert of(resources, "sites") == of(resources, "roleAssignments") == []
    assert len(of(resources, "workspaces")) == 1
    assert outputs["WEATHER_API_URL"] == "https://mine.test"
    assert len(outputs["ROLE_ASSIGNMENTS"]) == 4

    resources, _ = deploy(INFRA, **EVERYTHING, AZURE_ENV_NAME="An_odd.Name" * 5)
    logs, hub, hub_project = of(resources, "workspaces")
    assert [one.get("kind") for one in (logs, hub, hub_project)] == [None, "Hub", "Project"]
    assert hub["properties"]["systemDatastoresAuthMode"] == "Identity"
    for storage in of(resources, "storageAccounts"):
        assert re.fullmatch(r"[a-z0-9]{3,24}", storage["name"])


def test_apps_are_capped_tagged_and_given_their_settings():
    resources, outputs = deploy(INFRA, **EVERYTHING)
    sites = of(resources, "sites")
    assert [site["tags"]["azd-service-name"] for site in sites] == ["api", "agents"]
    for site in sites:
        scale = site["properties"]["functionAppConfig"]["scaleAndConcurrency"]
        assert scale["maximumInstanceCount"] == 40
    configs = of(resources, "config")
    assert [config["name"] for config in configs] == [f"{s['name']}/appsettings" for s in sites]
    api, host = (config["properties"] for config in configs)
    shared = (
        "FOUNDRY_PROJECT_ENDPOINT",
        "FOUNDRY_MODEL_NAME",
        "STATE_STORE_URL",
        "WEATHER_API_URL",
    )
    assert [host[name] for name in shared] == [outputs[name] for name in shared]
    assert host["AZURE_CLIENT_ID"].startswith("client of id-agents")
    assert not api.keys() & {*shared, "AzureWebJobsStorage", "AzureWebJobsStorage__queueServiceUri"}
