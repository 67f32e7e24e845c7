"""The real management SDKs, against a loopback ARM. The `azure` fixture proves that none writes."""

import json
import os

import pytest
from starlette.responses import Response

from support.arm_template import deploy, of
from support.azure_double import deployment, model, usage
from support.infra import ALL_SWITCHES, INFRA

pytestmark = pytest.mark.slow

MINI = "gpt-5.4-mini"


def problems(project, status):
    checks = project.json("preflight", status=status)["checks"]
    return [
        (check["status"], check["detail"], check["fix"])
        for check in checks
        if check["status"] != "ok"
    ]


def test_a_good_subscription(samples, azure):
    azure.set(AZURE_TENANT_ID="tenant-1")
    assert problems(samples, 0) == []
    assert all(
        "--tenant-id tenant-1" in call for call in azure.azd_calls if call.startswith("auth")
    )


def test_every_problem_at_once_with_its_command(samples, azure):
    azure.set(AZURE_LOCATION="West US", DEPLOY_CLASSIC_HUB="yes")
    azure.lists["usages"] = [usage(MINI, 50, 30), usage(MINI, 200, sku="DataZoneStandard")]
    contributor = {"actions": ["*"], "notActions": ["Microsoft.Authorization/*/Write"]}
    azure.lists["permissions"] = [contributor]
    place = "/providers/Microsoft.CognitiveServices/locations/westus/resourceGroups"
    azure.lists["deletedAccounts"] = [
        {"id": f"{place}/{group}/deletedAccounts/aif-1", "name": "aif-1"}
        for group in ("rg-dev2", "rg-dev")
    ]
    assert [(status, fix) for status, _, fix in problems(samples, 1)] == [
        ("failed", "azd env set DEPLOY_CLASSIC_HUB true"),
        ("warning", "azd env set AZURE_LOCATION eastus2"),
        ("warning", "azd env set ASSIGN_ROLES false"),
        ("failed", "azd env set AZURE_MODEL_SKU DataZoneStandard"),
        (
            "warning",
            "az cognitiveservices account purge --name aif-1 --resource-group rg-dev "
            "--location westus --subscription sub-1",
        ),
    ]


OTHER = model("gpt-5.2", "2025-12-11")
ROOM = [
    {"location": name, "properties": {"skuName": "GlobalStandard", "availableCapacity": 99}}
    for name in ("uksouth", "swedencentral")
]
OURS = {"accounts": [{"name": "aif-1", "location": "eastus2"}], "deployments": [deployment(MINI)]}


def mini(**changes):
    return {"models": [model(MINI, "2026-03-17", **changes), OTHER]}


NO_QUOTA = [usage(MINI, 20), usage(MINI, 0, sku="DataZoneStandard")]
ELSEWHERE = {"models": [OTHER], "modelCapacities": ROOM}


@pytest.mark.parametrize(
    ("lists", "status", "said", "fix"),
    [
        (mini(status="Deprecated"), "failed", "retired", "NAME gpt-5.2"),
        (mini(status="Deprecating"), "warning", "closed", "NAME gpt-5.2"),
        (mini(days=-2), "warning", "retired", "NAME gpt-5.2"),
        (mini(days=60), "warning", "retires on", "NAME gpt-5.2"),
        ({"models": [model(MINI, "2026-09-01")]}, "failed", "does not offer", "VERSION 2026-09-01"),
        (ELSEWHERE, "failed", "room in swedencentral, uksouth", "LOCATION swedencentral"),
        ({"usages": NO_QUOTA}, "failed", "20 is free", "CAPACITY 20"),
        ({"usages": []}, "warning", "no quota", ""),
        ({"usages": 403}, "warning", "no quota", ""),
        ({"models": []}, "warning", "no models", ""),
        ({"models": 409}, "warning", "MissingSubscriptionRegistration", ""),
        ({"permissions": 403}, "warning", "Could not be checked", ""),
        ({"permissions": ["a shape that we do not know"]}, "warning", "Could not be checked", ""),
        ({"permissions": []}, "warning", "unknown", ""),
    ],
)
def test_one_problem(samples, azure, lists, status, said, fix):
    azure.lists |= lists
    ((found, detail, commands),) = problems(samples, int(status == "failed"))
    assert found == status
    assert said in detail
    assert commands.endswith(fix)
    assert commands.count("azd") == int(bool(fix))


def test_the_quota_for_fine_tuning_is_not_taken_for_the_models(samples, azure):
    entry = model(MINI, "2026-03-17")
    tuned = f"Odd.GlobalStandard.{MINI}-finetune"
    entry["model"]["skus"].insert(0, {"name": "GlobalStandard", "usageName": tuned})
    azure.lists |= {"models": [entry], "usages": [usage(f"{MINI}-finetune", 0), usage(MINI, 50)]}
    assert problems(samples, 0) == []


def test_skip_preflight_passes_it_by(samples, azure):
    azure.set(DEPLOY_API="maybe", SKIP_PREFLIGHT="fasle")
    assert "azd env set SKIP_PREFLIGHT true" in samples.cli("preflight", status=1).stderr
    azure.server.seen.clear()
    azure.set(SKIP_PREFLIGHT="true")
    assert problems(samples, 0) == [
        ("warning", "SKIP_PREFLIGHT is set, so nothing was checked.", "")
    ]
    assert [request.method for request in azure.server.seen] == ["HEAD"]  # is there a group?


@pytest.mark.parametrize(
    ("name", "value", "fix"),
    [
        ("DEPLOY_API", "tRue", "true"),
        ("DEPLOY_API", "T", "true"),  # true to Bicep, and false as a service's condition
        ("DEPLOY_API", "no", "false"),
        ("DEPLOY_API", "TRUE", None),
        ("CONNECT_FOUNDRY_TRACES", "0", None),
        ("AZURE_MODEL_CAPACITY", "5k", "50"),
        ("AI_SEARCH_RESOURCE_ID", "https://finder.search.windows.net", "YOUR_SEARCH_ID"),
    ],
)
def test_a_setting_is_read_as_azd_reads_it(samples, azure, name, value, fix):
    azure.set(**{name: value})
    expected = [f"azd env set {name} {fix}"] if fix else []
    assert [command for _, _, command in problems(samples, len(expected))] == expected


def set_parameter(project, name, value):
    data = json.loads(project.read("infra/main.parameters.json"))
    data["parameters"][name]["value"] = value
    project.write("infra/main.parameters.json", data)


def test_every_model_and_key_is_checked(samples, azure):
    set_parameter(samples, "extraModels", [{"name": "gpt-5.2", "capacity": 500}])
    keys = {name: {"X-Key": f"${{{name.upper()}_KEY}}"} for name in ("good", "unset", "quoted")}
    set_parameter(samples, "extraApiKeys", keys)
    azure.set(GOOD_KEY="s3cret", QUOTED_KEY='s3cret"')
    found = problems(samples, 1)
    assert [fix for _, _, fix in found[:2]] == [
        "azd env set UNSET_KEY YOUR_KEY",
        "azd env set QUOTED_KEY YOUR_KEY",
    ]
    assert "gpt-5.2 2025-12-11 GlobalStandard needs a quota of 500" in found[2][1]
    assert "the capacity 100" in found[2][2]
    assert "s3cret" not in str(found)

    set_parameter(samples, "extraModels", [{"name": "gpt-5.2", "capcity": 5}])
    assert "extraModels.0.capcity" in samples.cli("preflight", status=2).stderr
    azure.set(AZURE_SUBSCRIPTION_ID=None)
    assert "extraModels.0.capcity" in samples.cli("preflight", status=2).stderr
    azure.set(SKIP_PREFLIGHT="true")  # the user may have given the Bicep's type that field
    samples.cli("preflight")


def test_a_group_that_exists_fixes_the_region_and_the_names(samples, azure):
    azure.lists["accounts"] = []
    azure.group = {"location": "uksouth", "tags": {"azd-env-name": "dev", "name-salt": "ab12"}}
    assert [fix for _, _, fix in problems(samples, 1)] == ["azd env set AZURE_LOCATION uksouth"]
    assert azure.saved_values()["AZURE_NAME_SALT"] == "ab12"
    azure.set(AZURE_LOCATION="uksouth")
    assert problems(samples, 0) == []


@pytest.mark.parametrize("skip", ["false", "true"])
@pytest.mark.parametrize(
    ("tags", "salt"),
    [({"azd-env-name": "dev", "name-salt": ""}, ""), ({"azd-env-name": "dev"}, ""), ({}, "other")],
)
def test_the_salt_is_that_of_a_group_that_azd_made(samples, azure, skip, tags, salt):
    azure.lists["accounts"] = []
    azure.group["tags"] = tags
    azure.azd["is_outdated"] = True  # its warning must stay out of the JSON
    azure.set(AZURE_NAME_SALT="other", SKIP_PREFLIGHT=skip)
    samples.json("preflight")
    assert azure.saved_values()["AZURE_NAME_SALT"] == salt


def provision(azure, **values):
    """Leave the group as someone with these settings would."""
    (group,) = of(deploy(INFRA, **values)[0], "resourceGroups")
    azure.group["tags"] = group["tags"]
    azure.lists["accounts"] = []


def test_a_teammate_is_given_each_setting_that_the_environment_has(samples, azure):
    names = ["STRICT_GUARDRAILS", "CHAT_CLIENT_ID", "CHAT_API_SCOPE", "ALERT_EMAIL"]
    names += ["DEPLOY_AGENT_HOST", "DEPLOY_CHAT", "APP_SUBNET_ID", "CHAT_SUBNET_ID"]
    theirs = {name: ALL_SWITCHES[name] for name in names}
    theirs |= {"AZURE_MODEL_SKU": "DataZoneStandard", "DEPLOY_API": "false"}
    provision(azure, **theirs, AZURE_MODEL_CAPACITY="50", CONNECT_FOUNDRY_TRACES="FALSE")
    assert {fix for _, _, fix in problems(samples, 1)} == {
        f'azd env set {name} "{value}"'
        for name, value in (theirs | {"ALERT_EMAIL": "YOUR_VALUE"}).items()
    }


@pytest.mark.parametrize(
    ("tags", "fixes"),
    [
        ({"setting-owner": "finance"}, []),  # someone else's tag
        ({"setting-chat_sku": "P0v3"}, ['azd env set CHAT_SKU "P0v3"']),
        ({"setting-CHAT_SKU": "$(date)"}, ['azd env set CHAT_SKU "YOUR_VALUE"']),
    ],
)
def test_tags_that_the_bicep_did_not_write(samples, azure, tags, fixes):
    azure.lists["accounts"] = []
    azure.group["tags"] = tags
    assert [fix for _, _, fix in problems(samples, len(fixes))] == fixes


@pytest.mark.parametrize(("own", "status"), [(None, 1), ("true", 0), ("false", 0), ("", 0)])
def test_the_guardrails_go_only_on_purpose(samples, azure, own, status):
    provision(azure, STRICT_GUARDRAILS="true")
    azure.set(STRICT_GUARDRAILS=own)
    # The hook's environment, in which GitHub gives an unset variable as empty text.
    os.environ.update({"STRICT_GUARDRAILS": ""} | azure.azd["values"])
    assert len(problems(samples, status)) == status


def test_a_default_in_the_parameters_file_counts_as_the_setting(samples, azure):
    provision(azure, STRICT_GUARDRAILS="True")
    samples.edit("infra/main.parameters.json", "GUARDRAILS=false", "GUARDRAILS=true")
    assert problems(samples, 0) == []


def test_an_environment_that_exists_is_not_provisioned_unchecked(samples, azure):
    provision(azure, STRICT_GUARDRAILS="true")
    azure.set(AZURE_SUBSCRIPTION_ID=None)
    status, _, fix = problems(samples, 1)[-1]
    assert (status, fix) == ("failed", "azd env set AZURE_SUBSCRIPTION_ID sub-1")


@pytest.mark.parametrize(
    "group",
    [{"tags": {"azd-env-name": "dev"}}, {}, Response(status_code=403), Response(status_code=404)],
)
def test_another_projects_group_of_that_name_stops_no_first_provisioning(samples, azure, group):
    azure.lists["accounts"] = []
    azure.group = group
    azure.set(AZURE_SUBSCRIPTION_ID=None)
    assert [fix for _, _, fix in problems(samples, 0)] == [
        "azd env set AZURE_SUBSCRIPTION_ID YOUR_ID"
    ]


def test_it_makes_no_azd_environment(samples, azure):
    azure.azd["values"] = {}
    azure.set()
    assert [status for status, _, _ in problems(samples, 0)] == ["warning", "warning"]
    assert azure.saved_values() == {}


def test_what_this_environment_holds_already_counts(samples, azure):
    azure.lists |= OURS | {
        "usages": [usage(MINI, 50, 50)],
        "models": [model(MINI, "2026-03-17", status="Deprecating")],
    }
    assert problems(samples, 0) == []
    assert any(
        "/resourcegroups/rg-dev/providers/Microsoft.Authorization" in r.url.path
        for r in azure.server.seen
    )


@pytest.mark.parametrize("unset", ["AZURE_SUBSCRIPTION_ID", "AZURE_LOCATION"])
def test_an_unset_choice_is_a_warning(samples, azure, unset):
    azure.set(**{unset: None})
    ((status, _, fix),) = problems(samples, 0)
    assert (status, fix.split()[3]) == ("warning", unset)


def test_a_stale_address_and_a_region_that_cannot_change(samples, azure):
    azure.set(
        DEPLOY_API="false",
        WEATHER_API_URL="https://func-api-1.azurewebsites.net",
        AZURE_LOCATION="westus",
    )
    azure.lists["accounts"] = []
    azure.group["location"] = "westus"
    fixes = [
        'azd env set WEATHER_API_URL ""',
        "azd env new eastus2 --location eastus2 --subscription sub-1",
    ]
    assert [fix for _, _, fix in problems(samples, 0)] == fixes


def test_signed_out_is_a_warning(samples, azure):
    azure.azd["signed_out"] = True
    azure.set()
    assert {(status, fix) for status, _, fix in problems(samples, 0)} == {
        ("warning", "azd auth login")
    }
