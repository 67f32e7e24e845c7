"""What the compiler cannot tell of the switches: names that Azure knows, and the order."""

import json
import re
from datetime import date

import pytest
import yaml

from foundry_agents.provision.network import FOUNDRY_ZONES, storage_endpoints
from foundry_agents.provision.parameters import read_parameters
from support.arm_template import deploy, of
from support.infra import (
    ALL_SWITCHES,
    CHAT,
    CLIENT_ID,
    INFRA,
    NETWORK_ID,
    SUBNETS,
    compiled_example_network,
    deploy_everything,
    own_name,
)
from support.projects import REPO, TEMPLATED

pytestmark = pytest.mark.slow

PRIVATE = {"PRIVATE_ENDPOINT_SUBNET_ID": SUBNETS["PRIVATE_ENDPOINT_SUBNET_ID"]}
ZONES = {
    "account": [
        "privatelink.services.ai.azure.com",
        "privatelink.openai.azure.com",
        "privatelink.cognitiveservices.azure.com",
    ],
    **{one: [f"privatelink.{one}.core.windows.net"] for one in ("blob", "file", "queue", "table")},
}


def plain(name):
    return re.sub(r"-?[0-9a-f]{13}\b", "", name)


def inventory(**values):
    resources, _ = deploy(INFRA, **values)
    return {(one["type"], one["name"]) for one in resources}


def test_by_default_no_switch_makes_anything():
    kinds = {kind.rpartition("/")[2] for kind, _ in inventory()}
    assert kinds == {
        *("resourceGroups", "workspaces", "components", "accounts", "deployments", "projects"),
        *("storageAccounts", "blobServices", "containers", "roleAssignments"),
        *("userAssignedIdentities", "serverfarms", "sites", "config"),
    }
    (account,) = of(deploy(INFRA)[0], "accounts")
    assert account["properties"]["publicNetworkAccess"] == "Enabled"
    assert "networkInjections" not in account["properties"]


def test_no_switch_replaces_a_resource_and_each_has_a_name_of_its_own():
    assert inventory() < inventory(**ALL_SWITCHES)
    assert len(inventory(**ALL_SWITCHES)) == len(deploy(INFRA, **ALL_SWITCHES)[0])


def test_every_app_and_storage_account_has_a_minimum_tls_version():
    resources, _ = deploy(INFRA, **ALL_SWITCHES)
    services = yaml.safe_load((TEMPLATED / "azure.yaml").read_text())["services"]
    sites = of(resources, "sites")
    assert [site["tags"]["azd-service-name"] for site in sites] == list(services)
    for site in sites:
        config = site["properties"]["siteConfig"]
        assert site["properties"]["httpsOnly"] is True
        assert config["minTlsVersion"] == config["scmMinTlsVersion"] == "1.2"
    storages = of(resources, "storageAccounts")
    assert {storage["properties"]["minimumTlsVersion"] for storage in storages} == {"TLS1_2"}


def test_every_account_is_closed_and_has_its_endpoints_and_zones():
    resources, _ = deploy(INFRA, **ALL_SWITCHES)
    for account in of(resources, "accounts") + of(resources, "storageAccounts"):
        assert account["properties"]["publicNetworkAccess"] == "Disabled"
        assert account["properties"]["networkAcls"]["defaultAction"] == "Deny"
    made = {zone["name"] for zone in of(resources, "privateDnsZones")}
    assert made == {zone for zones in ZONES.values() for zone in zones}

    found = []
    earlier = {one["name"] for one in of(resources, "connections")}  # the account's last writes
    pairs = zip(
        of(resources, "privateEndpoints"), of(resources, "privateDnsZoneGroups"), strict=True
    )
    for endpoint, records in pairs:
        (connection,) = endpoint["properties"]["privateLinkServiceConnections"]
        (service,) = connection["properties"]["groupIds"]
        target = connection["properties"]["privateLinkServiceId"].rpartition("/")[2]
        found.append(f"{plain(target)} {service}")
        assert endpoint["properties"]["subnet"]["id"] == SUBNETS["PRIVATE_ENDPOINT_SUBNET_ID"]
        assert earlier | {target} <= endpoint["after"]
        earlier.add(endpoint["name"])
        assert records["name"] == f"{endpoint['name']}/default"
        assert {endpoint["name"], *made} <= records["after"]
        assert zone_ids(records) == zones_in(endpoint["group"], service)
    assert found == [
        *("aif account", "ststate blob", "stapi blob"),
        *("stagents blob", "stagents queue", "stagents table", "sthub blob", "sthub file"),
    ]
    (host,) = of(resources, "capabilityHosts")
    assert earlier <= host["after"]


def zone_ids(records):
    configs = records["properties"]["privateDnsZoneConfigs"]
    return [config["properties"]["privateDnsZoneId"] for config in configs]


def zones_in(group, service):
    return [f"{group}/providers/Microsoft.Network/privateDnsZones/{one}" for one in ZONES[service]]


@pytest.mark.parametrize("values", [PRIVATE, PRIVATE | {"DEPLOY_API": "false"}, ALL_SWITCHES])
def test_the_preflight_expects_the_endpoints_that_are_made(values):
    names = [one["name"] for one in of(deploy(INFRA, **values)[0], "privateEndpoints")]
    expected = storage_endpoints(read_parameters(REPO, values))
    assert [name.rpartition("-")[2] for name in names] == ["account", *expected]
    assert [f"privatelink.{zone}" for zone in FOUNDRY_ZONES] == ZONES["account"]


def test_each_zone_is_linked_once_to_each_network():
    spoke = f"{NETWORK_ID}-spoke"
    others = {
        "APP_SUBNET_ID": f"{spoke}/subnets/apps",
        "CHAT_SUBNET_ID": SUBNETS["CHAT_SUBNET_ID"].upper(),
    }
    resources, _ = deploy(INFRA, **PRIVATE, **others)
    linked = []
    for link in of(resources, "virtualNetworkLinks"):
        zone = link["name"].partition("/")[0]
        assert zone in link["after"]
        linked.append((zone, link["properties"]["virtualNetwork"]["id"]))
    zones = ZONES["account"] + ZONES["blob"]
    assert linked == [(zone, network.lower()) for zone in zones for network in (NETWORK_ID, spoke)]


def test_zones_that_exist_only_get_records():
    group = "/subscriptions/sub-2/resourceGroups/rg-dns"
    resources, _ = deploy(INFRA, **PRIVATE, PRIVATE_DNS_GROUP_ID=group)
    assert of(resources, "privateDnsZones") == of(resources, "virtualNetworkLinks") == []
    assert zone_ids(of(resources, "privateDnsZoneGroups")[0]) == zones_in(group, "account")


def test_each_subnet_goes_to_its_own_resource_and_no_network_is_made():
    resources, _ = deploy(INFRA, **ALL_SWITCHES)
    assert of(resources, "accounts")[0]["properties"]["networkInjections"] == [
        {
            "scenario": "agent",
            "subnetArmId": SUBNETS["AGENT_SUBNET_ID"],
            "useMicrosoftManagedNetwork": False,
        }
    ]
    used = [site["properties"]["virtualNetworkSubnetId"] for site in of(resources, "sites")]
    assert used == [SUBNETS[f"{name}_SUBNET_ID"] for name in ("APP", "APP", "CHAT")]
    assert of(resources, "virtualNetworks") == of(resources, "subnets") == []


def test_the_manuals_network_compiles():
    template, warnings = compiled_example_network()
    assert template
    assert warnings == ""


def test_strict_guardrails_are_on_every_deployment():
    resources, _ = deploy_everything(INFRA, STRICT_GUARDRAILS="true")
    (policy,) = of(resources, "raiPolicies")
    filters = policy["properties"]["contentFilters"]
    assert all(one["enabled"] is one["blocking"] is True for one in filters)
    assert [(one["name"], one["source"], one.get("severityThreshold")) for one in filters] == [
        *(
            (harm, source, "Medium")
            for harm in ("Hate", "Sexual", "Violence", "Selfharm")
            for source in ("Prompt", "Completion")
        ),
        ("Jailbreak", "Prompt", None),
        ("Indirect Attack", "Prompt", None),
        ("Indirect Attack", "PostToolCall", None),
        ("Protected Material Text", "Completion", None),
        ("Protected Material Code", "Completion", None),
    ]
    assert of(resources, "accounts")[0]["name"] in policy["after"]
    models = of(resources, "deployments")
    assert [model["properties"]["raiPolicyName"] for model in models] == [own_name(policy)] * 3
    assert all(policy["name"] in model["after"] for model in models)


def test_alerts_and_audit_logs():
    resources, _ = deploy(INFRA, ALERT_EMAIL="team@example.com")
    account = of(resources, "accounts")[0]["name"]
    (audit,) = of(resources, "diagnosticSettings")
    assert audit["scope"].endswith(account)
    assert [log["category"] for log in audit["properties"]["logs"]] == ["Audit", "RequestResponse"]
    capped, own = of(resources, "workspaces")
    assert audit["properties"]["workspaceId"].endswith(own["name"])
    assert "workspaceCapping" in capped["properties"].keys() - own["properties"].keys()

    (group,) = of(resources, "actionGroups")
    assert len(group["properties"]["groupShortName"]) <= 12
    assert group["properties"]["emailReceivers"][0]["emailAddress"] == "team@example.com"
    watched = []
    for alert in of(resources, "metricAlerts"):
        (criterion,) = alert["properties"]["criteria"]["allOf"]
        (dimension,) = criterion["dimensions"]
        watched.append((criterion["metricName"], dimension["name"], dimension["values"][0]))
        assert alert["properties"]["scopes"][0].endswith(account)
    assert watched == [
        ("ModelRequests", "StatusCode", "429"),
        ("ModelRequests", "StatusCode", "500"),
    ]
    (errors,) = of(resources, "scheduledQueryRules")
    assert errors["properties"]["skipQueryValidation"] is True
    for alert in [*of(resources, "metricAlerts"), errors]:
        assert group["name"] in json.dumps(alert["properties"]["actions"])


@pytest.mark.parametrize(
    ("values", "start", "emails"),
    [
        ({}, f"{date.today():%Y-%m-01}", []),
        ({"BUDGET_START_DATE": ""}, f"{date.today():%Y-%m-01}", []),  # as after `azd down`
        (
            {"BUDGET_START_DATE": "2026-11-01", "ALERT_EMAIL": "a@b.test"},
            "2026-11-01",
            ["a@b.test"],
        ),
    ],
)
def test_the_budget(values, start, emails):
    (budget,) = of(deploy(INFRA, MONTHLY_BUDGET="200", **values)[0], "budgets")
    properties = budget["properties"]
    assert (properties["amount"], properties["timePeriod"]) == (200, {"startDate": start})
    assert [
        (one["thresholdType"], one["threshold"], one["contactRoles"], one["contactEmails"])
        for one in properties["notifications"].values()
    ] == [
        (kind, share, ["Owner"], emails)
        for kind, share in [("Actual", 80), ("Actual", 100), ("Forecasted", 100)]
    ]


def chat(**values):
    """The properties of the chat app's site, and those of its children by name."""
    resources, outputs = deploy(INFRA, DEPLOY_API="false", **values)
    (site,) = of(resources, "sites")
    children = [one for one in resources if one["name"].startswith(f"{site['name']}/")]
    return site["properties"], {own_name(one): one["properties"] for one in children}, outputs


def test_with_no_registration_the_chat_app_lets_nobody_in():
    site, children, _ = chat(DEPLOY_CHAT="true")
    assert site["siteConfig"]["ipSecurityRestrictionsDefaultAction"] == "Deny"
    assert "authsettingsV2" not in children
    assert children["ftp"] == children["scm"] == {"allow": False}


def test_the_chat_app_signs_people_in_with_no_secret():
    site, children, outputs = chat(**CHAT)
    settings, sign_in = children["appsettings"], children["authsettingsV2"]
    assert site["siteConfig"]["ipSecurityRestrictionsDefaultAction"] == "Allow"
    assert sign_in["platform"] == {"enabled": True}
    assert sign_in["globalValidation"] == {  # so no path is exempt
        "requireAuthentication": True,
        "unauthenticatedClientAction": "RedirectToLoginPage",
        "redirectToProvider": "azureactivedirectory",
    }
    assert sign_in["identityProviders"]["azureActiveDirectory"]["registration"] == {
        "clientId": CLIENT_ID,
        "clientSecretSettingName": "OVERRIDE_USE_MI_FIC_ASSERTION_CLIENTID",
        "openIdIssuer": "https://login.microsoftonline.com/tenant-1/v2.0",
    }
    assert plain(settings["OVERRIDE_USE_MI_FIC_ASSERTION_CLIENTID"]) == "client of id-chat"
    assert plain(settings["AZURE_CLIENT_ID"]) == "client of id-chat"
    assert plain(outputs["CHAT_PRINCIPAL_ID"]) == "principal of id-chat"
    for name in ("FOUNDRY_PROJECT_ENDPOINT", "FOUNDRY_MODEL_NAME", "STATE_STORE_URL"):
        assert settings[name] == outputs[name]
    assert sign_in["login"]["tokenStore"] == {"enabled": False}
    assert "CHAT_API_SCOPE" not in settings


def test_only_a_scope_turns_the_token_store_on():
    _, children, _ = chat(**CHAT, CHAT_API_SCOPE="api://orders/Orders.Read")
    sign_in = children["authsettingsV2"]
    assert sign_in["login"]["tokenStore"] == {"enabled": True}
    assert sign_in["identityProviders"]["azureActiveDirectory"]["login"]["loginParameters"] == [
        "scope=openid profile email offline_access api://orders/Orders.Read"
    ]
    assert children["appsettings"]["CHAT_API_SCOPE"] == "api://orders/Orders.Read"


def test_the_chat_apps_zip_leaves_out_what_the_function_apps_does():
    functions, chat = (
        {line for line in (TEMPLATED / name).read_text().splitlines() if not line.startswith("#")}
        for name in (".funcignore", ".webappignore")
    )
    assert functions - chat == {"/requirements-chat.txt", "/docs"}  # which may hold cited documents
