"""`hosted: true` in plan, apply, rollback and destroy, and what goes into the zip."""

import io
import os
import threading
import zipfile

import pytest

from foundry_agents.releases.ledger import ledger_path, marker_name
from foundry_emulator import Server
from support.projects import REPO
from support.proxy import at
from support.teams import (
    behind_proxy,
    clone,
    in_store,
    kept_releases,
    killed_at,
    listed,
    outcome,
    start,
    writes,
)
from weather_api.app import app as weather

HOSTED = "/agents/shop-desk-hosted"
PYPROJECT = """\
[project]
name = "shop"
version = "1"
requires-python = ">=3.11"
optional-dependencies.hosted = []
"""


@pytest.fixture
def shop(wired):
    wired.write("pyproject.toml", PYPROJECT)
    wired.write("foundry-project.id", "0123456789abcdef" * 2)
    wired.agent("desk", "hosted: true", "tools: [function: 'tools.desk:edition']")
    set_code(wired, 1)
    return wired


def set_code(project, number):
    project.write("tools/desk.py", f"def edition() -> int:\n    return {number}\n")


def other_checkout(shop, number):
    other = clone(shop, f"clone-{number}")
    other.write("pyproject.toml", PYPROJECT)
    set_code(other, number)
    return other


def pinned(http):
    agent = http.get(HOSTED).json()
    if agent.get("state") != "enabled":
        return None
    return agent["agent_endpoint"]["version_selector"]["version_selection_rules"][0][
        "agent_version"
    ]


def served_zip(http):
    content = http.get(f"{HOSTED}/code:download", params={"agent_version": pinned(http)}).content
    return zipfile.ZipFile(io.BytesIO(content))


def running(http):
    """The edition of the code at the hosted agent's endpoint."""
    return int(served_zip(http).read("tools/desk.py").split()[-1])


def versions(http):
    return [version["version"] for version in http.get(f"{HOSTED}/versions").json()["data"]]


def variables(http):
    found = http.get(HOSTED).json()["versions"]["latest"]["definition"]["environment_variables"]
    return {name: value for name, value in found.items() if name != "HOSTED_CODE_ID"}


def test_the_whole_cycle(shop, agents, http):
    created = ["create agent shop-desk", "create agent shop-desk-hosted"]
    assert listed(shop.json("plan")) == created
    report = shop.json("apply")
    assert listed(report) == created
    assert "never runs it" in report["notes"][0]
    assert (pinned(http), running(http)) == ("1", 1)
    writes(agents)
    assert listed(shop.json("apply")) == []
    assert writes(agents) == []

    set_code(shop, 2)
    assert listed(shop.json("plan")) == ["update agent shop-desk-hosted"]
    assert (shop.json("apply")["release"], running(http)) == (2, 2)
    assert listed(shop.json("rollback")) == ["update agent shop-desk-hosted"]
    assert (pinned(http), versions(http)) == ("1", ["2", "1"])

    assert "delete agent shop-desk-hosted" in listed(shop.json("destroy", "--yes"))
    assert http.get("/agents").json()["data"] == []


@pytest.mark.slow
def test_another_checkout_makes_the_same_zip(shop, http):
    shop.cli("apply")
    other = other_checkout(shop, 1)
    for file in other.root.rglob("*.py"):
        os.utime(file, (1e9, 1e9))
        file.chmod(0o755)
    other.write("README.md", "Mine.")
    other.write("tools/__pycache__/desk.pyc", "cached")
    assert listed(other.json("plan")) == []


@pytest.mark.slow
def test_a_failed_build_leaves_the_old_code_and_can_be_tried_again(shop, agents, http):
    shop.cli("apply")
    set_code(shop, 2)
    agents.emulator.faults.inject("failed_build")
    error = shop.json("apply", status=1)["last_error"]
    assert error["code"] == "build_failed"
    assert "goes on running version 1" in error["message"]
    assert "The requirements could not be installed." in error["message"]
    assert running(http) == 1
    assert listed(shop.json("plan")) == ["update agent shop-desk-hosted"]
    assert (shop.json("apply")["release"], running(http)) == (2, 2)


@pytest.mark.slow
def test_a_rollback_to_code_that_was_never_built_says_so(shop, agents, http):
    shop.cli("apply")
    set_code(shop, 2)
    agents.emulator.faults.inject("failed_build")
    shop.cli("apply", status=1)
    set_code(shop, 3)
    shop.cli("apply")
    assert "goes on running version 3" in shop.json("rollback")["warnings"][0]
    shop.cli("rollback", "1")
    assert running(http) == 1


@pytest.mark.slow
def test_it_is_pinned_only_once_it_is_built(shop, agents, http):
    shop.cli("apply")
    set_code(shop, 2)
    agents.emulator.faults.build_latency = 0.5
    shop.cli("apply")  # the emulator refuses to pin a version that is being built
    assert running(http) == 2


@pytest.mark.slow
def test_only_the_code_of_kept_releases_stays(shop, http):
    for number in range(1, 5):
        set_code(shop, number)
        shop.cli("apply", "--keep", "2")
    assert versions(http) == ["4", "3"]
    shop.cli("rollback")
    assert running(http) == 3


@pytest.mark.slow
def test_switching_it_off_keeps_the_identity(shop, http):
    shop.cli("apply")
    identity = http.get(HOSTED).json()["instance_identity"]
    shop.edit("agents/desk.agent.md", "hosted: true", "hosted: false")
    assert listed(shop.json("apply")) == ["delete agent shop-desk-hosted"]
    assert (pinned(http), listed(shop.json("plan"))) == (None, [])
    shop.cli("rollback")
    assert (running(http), http.get(HOSTED).json()["instance_identity"]) == (1, identity)

    (shop.root / "agents/desk.agent.md").unlink()
    removals = ["delete agent shop-desk", "delete agent shop-desk-hosted"]
    assert listed({"changes": shop.json("apply", status=1)["kept"]}) == removals
    assert running(http) == 1
    assert listed(shop.json("apply", "--yes")) == removals
    assert pinned(http) is None


@pytest.mark.slow
def test_the_hosted_agent_of_a_lost_ledger_goes_only_with_a_yes(shop, http):
    shop.cli("apply")
    http.delete(f"/agents/{marker_name('shop')}")
    in_store(shop, lambda store: store.delete(ledger_path("shop")))
    (shop.root / "agents/desk.agent.md").unlink()
    shop.agent("plain", "tools: []")
    assert listed(shop.json("apply", "plain")) == ["create agent shop-plain"]
    assert listed(shop.json("rollback", "1")) == []
    shop.agent("plain", "tools: []", body="Changed.")
    shop.cli("apply", status=1)
    assert pinned(http) == "1"
    removals = ["delete agent shop-desk", "delete agent shop-desk-hosted"]
    assert (listed(shop.json("apply", "--yes")), pinned(http)) == (removals, None)


@pytest.mark.slow
def test_after_a_lost_ledger_switching_it_off_is_reported(shop, http):
    shop.cli("apply")
    in_store(shop, lambda store: store.delete(ledger_path("shop")))
    shop.edit("agents/desk.agent.md", "hosted: true", "hosted: false")
    assert "delete agent shop-desk-hosted" in listed(shop.json("apply"))
    assert pinned(http) is None


@pytest.mark.slow
def test_applying_another_agent_leaves_the_code(shop, http):
    shop.cli("apply")
    set_code(shop, 2)
    shop.agent("plain", "tools: []")
    assert listed(shop.json("apply", "plain")) == ["create agent shop-plain"]
    assert running(http) == 1


def test_someone_elses_agent_with_that_name_is_left_alone(shop, http):
    definition = {"kind": "prompt", "model": "test-model"}
    http.post(f"{HOSTED}/versions", json={"definition": definition})
    assert shop.json("apply", status=1)["last_error"]["code"] == "not_ours"
    assert kept_releases(shop) == []


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["drop", "lose_answer", "duplicate"])
@pytest.mark.parametrize("request_", ["POST", "PATCH"])
def test_a_request_that_goes_wrong(shop, agents, http, fault, request_):
    shop.cli("apply")
    set_code(shop, 2)

    def rule(request, once=at(1, fault, HOSTED)):  # noqa: B008
        return once(request) if request.line.startswith(request_) else None

    with behind_proxy(shop, agents, rule) as proxy:
        shop.cli("apply")
    assert fault in [request.fault for request in proxy.log]
    assert (running(http), versions(http)) == (2, ["2", "1"])


@pytest.mark.slow
def test_after_a_kill_at_any_write_built_code_is_served_and_apply_mends(shop, agents, http):
    shop.cli("apply", "--keep", "1")
    for edition in (2, 3):
        set_code(shop, edition)
        with behind_proxy(shop, agents) as proxy:
            shop.cli("apply")
    changing = [n for n, each in enumerate(proxy.log, 1) if not each.line.startswith("GET")]
    assert len(changing) >= 4  # the ledger, a delete, the upload and the pin
    for edition, number in enumerate(changing, 4):
        set_code(shop, edition)
        assert killed_at(number, shop, agents, "apply") == "killed"
        assert running(http) in (edition - 1, edition)
        shop.cli("apply")
        assert (running(http), listed(shop.json("plan"))) == (edition, [])


@pytest.mark.slow
@pytest.mark.parametrize("held", ["POST", "PATCH"])
@pytest.mark.parametrize(("rival", "edition"), [("apply", 3), ("rollback", 1)])
def test_the_last_release_wins_over_a_slow_deployment(shop, agents, http, held, rival, edition):
    shop.cli("apply")
    other = other_checkout(shop, 3)
    set_code(shop, 2)
    arrived, go_on = threading.Event(), threading.Event()

    def hold(request):
        if request.line.startswith(held) and HOSTED in request.line:
            arrived.set()
            go_on.wait(120)

    with behind_proxy(shop, agents, hold):
        slow = start(shop, "apply")
        assert arrived.wait(120)
        assert isinstance(outcome(start(other, rival)), int)
        go_on.set()
        assert outcome(slow) == 2
    assert running(http) == edition


@pytest.mark.slow
def test_what_stays_out_of_the_zip(shop, http):
    private = ["prod.env", "Prod.ENV", ".env.local", ".azure/x.json", "tls.pem", "mine/notes.txt"]
    private += ["big/dump.csv", "knowledge/salaries.md", "tests/test_x.py", "checks/x.yaml"]
    private += ["data/login.json", "data/raw/people.csv"]
    public = ["data/prices.csv", "knowledge/faq.md", "scripts/shared.py"]
    for name in private + public:
        shop.write(name, "Text.")
    shop.write(".gitignore", "mine/")
    shop.write("data/.gitignore", "login.json\n/raw/")
    shop.write(".agentignore", b"\xef\xbb\xbfbig/\r\n!scripts/shared.py\r\n")
    shop.agent("reader", "tools: [{file_search: knowledge, exclude: [salaries.md]}]")
    shop.cli("apply")
    names = {name for name in served_zip(http).namelist() if not name.startswith("vendor/")}
    code = {"hosted_agent.py", "pyproject.toml", "requirements.txt", "tools/desk.py"}
    assert names == {*code, *public, "agents/desk.agent.md", "agents/reader.agent.md"}


def zipped(shop, http, names):
    """Which of these new files get into the zip."""
    for name in names:
        shop.write(name, "Text.")
    shop.cli("apply")
    return [name for name in names if name in served_zip(http).namelist()]


@pytest.mark.slow
def test_the_gitignore_of_a_larger_repository_counts(shop, http):
    shop.write("../.git/info/exclude", "mine.txt")
    shop.write("../.gitignore", f"*.csv\n/{shop.root.name}/private/\n/top.txt")
    shop.write("data/.gitignore", "!prices.csv")
    names = ["data/prices.csv", "top.txt", "data/people.csv", "private/a.txt", "mine.txt"]
    assert zipped(shop, http, names) == ["data/prices.csv", "top.txt"]


@pytest.mark.slow
def test_a_project_that_is_ignored_whole_is_refused_until_it_is_a_repository(shop, http):
    shop.write("../.git/HEAD", "")
    shop.write("../.gitignore", "*")
    assert "pyproject.toml: a hosted agent needs it" in shop.cli("plan", status=2).output
    shop.write(".git", "gitdir: elsewhere")
    assert zipped(shop, http, ["notes.txt"]) == ["notes.txt"]


@pytest.mark.slow
def test_an_exception_brings_back_no_more_than_it_names(shop, http):
    shop.write(".gitignore", "mine/\n!*.md\nLogin.json")
    shop.write(".agentignore", "!scripts/\n!knowledge/\n!scripts/public.pem")
    shop.agent("reader", "tools: [{file_search: knowledge, exclude: [salaries.md]}]")
    public = ["scripts/shared.py", "scripts/public.pem", "knowledge/faq.md"]
    private = ["mine/notes.md", "scripts/tls.pem", "scripts/login.json", "knowledge/salaries.md"]
    assert zipped(shop, http, public + private) == public


@pytest.mark.skipif(os.name == "nt", reason="Links need a privilege on Windows")
def test_a_link_does_not_bring_in_what_is_left_out(shop, http):
    shop.write(".gitignore", "/exports/")
    shop.write("exports/may/people.csv", "Text.")
    (shop.root / "latest").symlink_to("exports/may")
    assert zipped(shop, http, ["latest/people.csv"]) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])  # the second is PowerShell's
def test_a_file_that_holds_a_secret_is_refused(shop, encoding):
    os.environ["SHOP_API_KEY"] = "k3y-0f-the-sh0p"
    shop.write("notes.txt", "The key is k3y-0f-the-sh0p".encode(encoding))
    said = shop.cli("apply", status=2).output
    assert "notes.txt: it holds the secret in SHOP_API_KEY" in said
    assert "k3y" not in said
    assert kept_releases(shop) == []


@pytest.mark.slow
def test_only_listed_settings_go_along(shop, http):
    os.environ.update(SHOP_REGION="north", SHOP_LOGIN="unlisted", SHOP_API_KEY="k3y-0f-the-sh0p")
    table = '[tool.foundry.hosted-settings]\nSHOP_REGION = "$SHOP_REGION"\n'
    for line in ('SHOP_API_KEY = "$SHOP_API_KEY"', 'OTHER = "$SHOP_API_KEY"', 'A_TOKEN = "abc123"'):
        shop.write("pyproject.toml", PYPROJECT + table + line)
        assert "is a secret" in shop.cli("apply", status=2).output
    reference = "${{connections.shop.credentials.key}}"
    shop.write("pyproject.toml", f'{PYPROJECT}{table}SHOP_API_KEY = "{reference}"')
    shop.cli("apply")
    assert variables(http) == {"SHOP_REGION": "north", "SHOP_API_KEY": reference}
    os.environ["SHOP_REGION"] = "south"
    assert listed(shop.json("plan")) == ["update agent shop-desk-hosted"]


@pytest.mark.slow
def test_a_server_gets_its_address_and_is_refused_without_its_key(shop, http):
    with Server(weather) as api:
        os.environ.update(WEATHER_URL=api.url, WEATHER_KEY="k3y-0f-the-ap1")
        server = {"url": "$WEATHER_URL/mcp", "headers": {"X-Key": "$WEATHER_KEY"}}
        shop.write("mcp.json", {"servers": {"weather": server}})
        shop.agent("desk", "hosted: true", "tools: [mcp: weather]")
        assert "WEATHER_KEY is not set" in shop.cli("apply", status=2).output
        line = 'WEATHER_KEY = "${{connections.weather.credentials.key}}"'
        shop.write("pyproject.toml", f"{PYPROJECT}[tool.foundry.hosted-settings]\n{line}")
        shop.cli("apply")
    assert variables(http)["WEATHER_URL"] == api.url


def test_a_project_without_the_extra_is_told(shop):
    shop.edit("pyproject.toml", "optional-dependencies.hosted = []", "")
    said = shop.cli("plan", status=2).output
    template = (REPO / "{{cookiecutter.project_slug}}/pyproject.toml").read_text().splitlines()
    (line,) = [line for line in template if line.startswith("hosted =")]
    assert f"under [project.optional-dependencies], write {line}" in said


def test_another_failure_of_uv_is_not_blamed_on_the_extra(shop):
    shop.edit("pyproject.toml", "[]", f'["lost @ {shop.root.as_uri()}/lost-1-py3-none-any.whl"]')
    said = shop.cli("plan", status=2).output
    assert "lost-1-py3-none-any.whl" in said
    assert "needs the extra" not in said


@pytest.mark.parametrize(
    ("name", "front", "said"),
    [
        ("staff", "for: [staff]", "no groups"),
        ("x" * 52, "", "shorter name"),
        ("twin", "", "so is the agent twin-hosted"),
    ],
)
def test_check_refuses_what_cannot_be_hosted(shop, name, front, said):
    shop.agent(name, "hosted: true", front)
    shop.agent("twin-hosted")
    assert said in shop.cli("check", status=2).output
