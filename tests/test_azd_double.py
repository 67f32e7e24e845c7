"""The azd double is no kinder than azd: it stops what azd's source would stop."""

import shutil

import pytest

from support.arm_template import deploy, of
from support.first_release import check_out
from support.infra import EVERYTHING
from support.projects import REPO, TEMPLATED
from support.rehearsal import Machine
from support.subscription import Subscription

pytestmark = pytest.mark.slow

AZURE_YAML = """
    services:
      api: {language: python, condition: "false"}
    hooks:
      preprovision: {run: echo "The hook has $AZURE_SUBSCRIPTION_ID."}
    workflows:
      up: {steps: [azd: provision]}
"""


@pytest.fixture
def subscription(azure, agents):
    with Subscription(azure, agents.emulator) as fresh:
        yield fresh


@pytest.fixture
def machine(project, azure, subscription):
    project.write("azure.yaml", AZURE_YAML)
    shutil.copytree(REPO / "infra", project.root / "infra")
    machine = Machine(project, azure)
    (azure.bin / "python3").symlink_to(shutil.which("python3"))
    machine.run("azd auth login")
    return machine


@pytest.fixture
def first_infra(tmp_path):
    """infra/ as it was first released."""
    return check_out("infra", tmp_path / "first/infra")


def test_a_default_for_the_location_leaves_the_deployment_without_one(machine, first_infra):
    assert "${AZURE_LOCATION=eastus2}" in (first_infra / "main.parameters.json").read_text()
    shutil.rmtree(machine.project.root / "infra")
    shutil.copytree(first_infra, machine.project.root / "infra")
    for command in ("azd provision", "azd up"):
        assert "'location' property must be specified" in machine.run(command, status=1)
    machine.run("azd provision", AZURE_LOCATION="eastus2")


def test_an_environment_of_the_first_release_keeps_its_names(first_infra):
    def names(infra, **values):
        resources, _ = deploy(infra, DEPLOY_AGENT_HOST="true", DEPLOY_CLASSIC_HUB="true", **values)
        roles = of(resources, "roleAssignments")  # the next test has those that became narrower
        return {(one["type"], one["name"]) for one in resources if one not in roles}

    assert names(first_infra) <= names(REPO / "infra", CONNECT_FOUNDRY_TRACES="true")
    (account,) = of(deploy(REPO / "infra", AZURE_NAME_SALT="1")[0], "accounts")
    assert (account["type"], account["name"]) not in names(first_infra)


def test_an_environment_of_the_last_release_gains_the_store_and_nothing_is_replaced(tmp_path):
    def resources(infra):
        made, _ = deploy(infra, **EVERYTHING)
        return {(one["type"], one["name"]): flattened(one) for one in made}

    before = resources(check_out("infra", tmp_path / "infra", "3b13aa0"))
    after = resources(REPO / "infra")
    gained = set()
    for key in before.keys() & after.keys():
        assert before[key].items() <= after[key].items()
        gained |= after[key].keys() - before[key].keys()
    assert {key for key in gained if not key.startswith("tags.setting-")} == {
        "properties.STATE_STORE_URL",
        "properties.siteConfig",
        "properties.supportsHttpsTrafficOnly",
    }
    # ARM leaves these: the agent host's role on the account, and the hub's two on the group.
    assert kinds(before.keys() - after.keys()) == ["roleAssignments"] * 3
    added = kinds(after.keys() - before.keys())
    assert added == ["blobServices", "containers", *["roleAssignments"] * 6, "storageAccounts"]


def flattened(resource):
    """What ARM is told of a resource, with each property and tag as a key of its own."""
    told = resource | {"after": None}
    for part in ("properties", "tags"):
        told |= {f"{part}.{key}": one for key, one in (told.pop(part, None) or {}).items()}
    return {key: value for key, value in told.items() if value is not None}


def kinds(keys):
    return sorted(kind.rpartition("/")[2] for kind, _ in keys)


def test_down_forgets_no_output_after_a_failed_deployment(machine, azure, subscription):
    machine.run("azd up")
    subscription.error = "RequestConflict"
    machine.run("azd up", status=1)
    machine.run("azd down --purge")
    assert "FOUNDRY_PROJECT_ENDPOINT" in azure.saved_values()


def test_an_azd_that_lacks_the_subject_of_a_new_repository_is_refused(machine, azure):
    shutil.copy(TEMPLATED / "azure.yaml", machine.project.root)
    azure.saved_values()
    azure.azd["version"] = "1.29.0"
    azure.set()
    assert "requires a version of azd" in machine.run("azd provision", status=1)


@pytest.mark.parametrize(
    ("command", "order", "seen"),
    [
        ("up", ["? environment", "? subscription", "? location", "hook preprovision"], "sub-1"),
        ("provision", ["? environment", "hook preprovision", "? subscription", "? location"], ""),
    ],
)
def test_what_it_asks_and_when(machine, azure, command, order, seen):
    assert f"The hook has {seen}." in machine.run(f"azd {command}")
    assert azure.azd_calls[2:] == order
    assert azure.saved_values()["AZURE_LOCATION"] == "eastus2"


def test_it_demands_python_even_for_a_disabled_service(machine, azure):
    (azure.bin / "python3").unlink()
    assert "Python CLI is not installed" in machine.run("azd up", status=1)


def test_a_switch_that_go_cannot_parse_counts_as_unset(machine):
    machine.run("azd env new dev --subscription sub-1 --location eastus2")
    machine.run("azd env set DEPLOY_API tRue")
    assert "prompt required: deployApi" in machine.run("azd up --no-prompt", status=1)
