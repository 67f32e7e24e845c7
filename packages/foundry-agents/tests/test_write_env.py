"""scripts/write_env.py."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foundry_agents.provision.env_file import write_env
from foundry_agents.settings import read_settings
from support.azure_double import deployment

ENDPOINT = "https://a.services.ai.azure.com/api/projects/p"
OUTPUTS = {
    "FOUNDRY_PROJECT_ENDPOINT": ENDPOINT,
    "FOUNDRY_MODEL_NAME": "m",
    "WEATHER_API_URL": "https://w.test",
    "AZURE_TENANT_ID": "t",
}
TOP = (
    "# Mine\nKEY='a\nb' # kept\n\n"
    'export FOUNDRY_PROJECT_ENDPOINT={} # note\nFOUNDRY_MODEL_NAME="m"\n'
)
MINE = "FOUNDRY_PROJECT_ENDPOINT=twice\n" + TOP.format("local") + "LAST=1"


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_merges_only_our_keys_and_switches_back(samples, azure, encoding):
    samples.write(".env", MINE.replace("\n", "\r\n").encode(encoding))
    azure.set(
        **OUTPUTS, API_CONNECTION_KEY="s3cret", APPLICATIONINSIGHTS_CONNECTION_STRING="Key=$a;b=!`"
    )
    samples.cli("write_env")
    head = TOP + "LAST=1\nAZURE_TENANT_ID=t\n"
    tail = "APPLICATIONINSIGHTS_CONNECTION_STRING='Key=$a;b=!`'\nWEATHER_API_URL=https://w.test\n"
    assert samples.read(".env") == head.format(ENDPOINT) + tail
    assert (samples.root / ".env").stat().st_mode & 0o077 == 0
    samples.cli("write_env", "--local")
    assert (
        samples.read(".env")
        == head.format("local") + "# not used while local: WEATHER_API_URL=https://w.test\n"
    )
    assert [path.name for path in samples.root.glob(".env*")] == [".env"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "expected"), [("", "https://mine.test"), ("https://new.test", "https://new.test")]
)
def test_an_address_that_only_the_user_knows_comes_back(samples, azure, output, expected):
    samples.write(".env", samples.read(".env") + "\nWEATHER_API_URL=https://mine.test\n")
    azure.set(**OUTPUTS | {"WEATHER_API_URL": output})
    for _ in range(2):
        samples.cli("write_env", "--local")
    assert read_settings(samples.root).get("WEATHER_API_URL") == ""
    samples.cli("write_env")
    assert (
        read_settings(samples.root).get("WEATHER_API_URL"),
        samples.read(".env").count("WEATHER"),
    ) == (expected, 1)


@pytest.mark.slow
def test_a_hook_needs_no_azd_and_shadowing_is_reported(samples, azure):
    os.environ.update(OUTPUTS, AZURE_ENV_NAME="dev")
    samples.cli("write_env")
    assert read_settings(samples.root).from_file == OUTPUTS
    assert not (azure.folder / "azd.log").exists()
    assert "FOUNDRY_PROJECT_ENDPOINT wins" in samples.cli("write_env", "--local").stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "values",
    [
        {"FOUNDRY_PROJECT_ENDPOINT": ENDPOINT},
        OUTPUTS | {"FOUNDRY_PROJECT_ENDPOINT": "https://ai.azure.com"},
    ],
)
def test_a_missing_or_wrong_value_leaves_the_file_alone(samples, azure, values):
    azure.set(**values)
    before = samples.read(".env")
    samples.cli("write_env", status=2)
    assert samples.read(".env") == before


@given(st.text(st.sampled_from("a '\"\\#$={}\né"), min_size=1))
def test_any_value_reads_back(tmp_path_factory, value):
    root = tmp_path_factory.mktemp("env")
    for _ in range(2):
        write_env(
            root,
            {
                "FOUNDRY_PROJECT_ENDPOINT": "local",
                "FOUNDRY_MODEL_NAME": value,
                "AZURE_TENANT_ID": "it's",
            },
        )
        assert list(read_settings(root).from_file.values()) == ["local", value, "it's"]


@pytest.mark.parametrize(
    "comment",
    ["  # the team's emulator", ' # say "hi"', "\t# a # b", " #'", " # KEY='x' # é", " #"],
)
@pytest.mark.parametrize(
    "value", ["old", "'a # b'", '"it\'s # \\" x"', "a#b", "'two\n# lines'", ""]
)
def test_a_comment_after_a_setting_stays(project, value, comment):
    project.write(".env", f"\n\nfoundry_model_name={value}{comment}\n".encode())
    write_env(project.root, {"FOUNDRY_PROJECT_ENDPOINT": "local", "FOUNDRY_MODEL_NAME": "new"})
    assert project.read(".env") == (
        f"\n\nFOUNDRY_MODEL_NAME=new{comment}\nFOUNDRY_PROJECT_ENDPOINT=local\n"
    )


@pytest.mark.slow
def test_comments_outlast_every_kind_of_change(samples, azure):
    lines = [
        "FOUNDRY_PROJECT_ENDPOINT=local  # the team's emulator",
        "FOUNDRY_PROJECT_ENDPOINT=local  # it's given twice",
        "export WEATHER_API_URL='https://mine.test/#a'  # Ann's server",
        'APPLICATIONINSIGHTS_CONNECTION_STRING=Key=1  # the "old" one',
    ]
    samples.write(".env", "\n".join(lines))
    azure.set(**OUTPUTS, ENABLE_WEB_SEARCH="true")
    for arguments in (["--local"], [], ["--local"], []):
        samples.cli("write_env", *arguments)
        for line in lines:
            assert samples.read(".env").count(line.partition("  ")[2]) == 1
    assert read_settings(samples.root).from_file == OUTPUTS | {"ENABLE_WEB_SEARCH": "true"}
    assert "export WEATHER_API_URL=https://w.test  # Ann's server\n" in samples.read(".env")


def test_of_two_addresses_the_one_in_use_comes_back(project):
    project.write(".env", "APP=https://earlier.test\nAPP=https://in-use.test\n")
    write_env(project.root, {"FOUNDRY_PROJECT_ENDPOINT": "local", "APP": ""})
    write_env(project.root, {"FOUNDRY_PROJECT_ENDPOINT": ENDPOINT})
    assert read_settings(project.root).from_file["APP"] == "https://in-use.test"


@given(st.text(st.sampled_from("a '\"\\#$=\n"), min_size=1))
def test_any_address_comes_back_from_working_offline(tmp_path_factory, value):
    root = tmp_path_factory.mktemp("env")
    write_env(root, {"FOUNDRY_PROJECT_ENDPOINT": ENDPOINT, "APP": value})
    write_env(root, {"FOUNDRY_PROJECT_ENDPOINT": "local", "APP": ""})
    assert list(read_settings(root).from_file) == ["FOUNDRY_PROJECT_ENDPOINT"]
    write_env(root, {"FOUNDRY_PROJECT_ENDPOINT": ENDPOINT})
    assert read_settings(root).from_file["APP"] == value


@pytest.mark.slow
def test_an_existing_project_is_found_through_arm(samples, azure):
    def project(name):
        return {
            "name": f"acct/{name}",
            "properties": {"endpoints": {"AI Foundry API": f"{ENDPOINT}{name}"}},
        }

    before = samples.read(".env")
    azure.lists["accounts"] = []
    assert "Found no project" in samples.cli("write_env", "--resource-group", "rg", status=2).stderr
    azure.lists |= {
        "accounts": [
            {"name": "speech", "kind": "SpeechServices"},
            {"name": "acct", "kind": "AIServices"},
        ],
        "projects": [project("one"), project("two")],
        "deployments": [deployment("text-embedding-3-large"), deployment("chat")],
    }
    assert (
        "acct/one, acct/two" in samples.cli("write_env", "--resource-group", "rg", status=2).stderr
    )
    assert samples.read(".env") == before
    samples.cli("write_env", "--resource-group", "rg", "--project", "two")
    expected = {
        "FOUNDRY_PROJECT_ENDPOINT": f"{ENDPOINT}two",
        "FOUNDRY_MODEL_NAME": "chat",
        "AZURE_TENANT_ID": "tenant-1",
    }
    assert read_settings(samples.root).from_file == expected


@pytest.mark.slow
def test_a_store_is_never_carried_to_another_project(samples, azure):
    def store():
        return read_settings(samples.root).from_file.get("STATE_STORE_URL")

    def use(project):
        return samples.cli("write_env", "--resource-group", "rg", "--project", project)

    def account(name, tags):
        endpoints = {"blob": f"https://{name}.blob.core.windows.net/"}
        return {"tags": tags, "properties": {"primaryEndpoints": endpoints}}

    first = "https://first.blob.core.windows.net/state"
    azure.set(**OUTPUTS, STATE_STORE_URL=first)
    azure.lists |= {
        "accounts": [{"name": "acct", "kind": "AIServices"}],
        "projects": [
            {"name": name, "properties": {"endpoints": {"AI Foundry API": ENDPOINT + name}}}
            for name in ("one", "two")
        ],
        "deployments": [deployment("chat")],
        "storageAccounts": [account("logs", None), account("st", {"state-store-of": "Acct/One"})],
    }
    samples.cli("write_env")
    assert store() == first
    assert first in samples.cli("write_env", "--local").stdout
    assert "STATE_STORE_URL" not in samples.read(".env")
    use("one")
    assert store() == "https://st.blob.core.windows.net/state"
    assert "existing-project.bicep" in use("two").stderr
    assert store() is None

    # Someone who may not list storage is given the address, and it stays with that project.
    azure.lists["storageAccounts"] = 403
    samples.write(".env", samples.read(".env") + f"STATE_STORE_URL={first}\n")
    use("two")
    assert store() == first
    azure.set(STATE_STORE_URL=None)
    samples.cli("write_env")
    assert store() is None
