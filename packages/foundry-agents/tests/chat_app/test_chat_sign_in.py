"""The chat app is closed unless the platform says who is asking, or it is on loopback."""

import os

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from foundry_agents import Caller
from foundry_agents.chat_app import ChatApp
from foundry_agents.chat_app.sign_in import SignIn
from foundry_agents.testing import Call
from support.chat import SIGNED_IN, principal, signed_in

PATHS = ["/", "/js/main.js", "/shared/base.css", "/api/state", "/ag-ui/plain"]
PRETEND = {"X-Pretend-Caller": "Zo%C3%AB", "X-Pretend-Groups": "staff%2C%20managers"}
DEPLOYED = SignIn(is_deployed=True, is_on=True, has_tokens=False)


@pytest.mark.parametrize("value", [None, "False", "1"])
def test_on_app_service_without_sign_in_it_answers_nobody(office, start, value):
    office.write(".env", office.read(".env") + "WEBSITE_AUTH_ENABLED=true\n")
    env = {"WEBSITE_SITE_NAME": "shop"} | ({"WEBSITE_AUTH_ENABLED": value} if value else {})
    client = start(env)("Mia")
    assert {client.get(path, headers=PRETEND).status_code for path in PATHS} == {403}


@pytest.mark.slow
def test_deployed_it_believes_the_platform_and_nothing_else(start):
    person = start()
    assert {person().get(path, headers=PRETEND).status_code for path in PATHS} == {401}
    state = person("Bob").get("/api/state", headers=PRETEND).json()
    assert state["me"] == {"id": "tenant:bob", "name": "Bob", "groups": []}
    assert not state["pretends"]


def test_locally_the_platforms_headers_mean_nothing(start):
    client = start({"WEBSITE_AUTH_ENABLED": "true"})("Mia")
    assert client.get("/api/state").json()["me"] == {"id": "you", "name": "you", "groups": []}
    pretended = client.get("/api/state", headers=PRETEND).json()["me"]
    assert (pretended["id"], pretended["groups"]) == ("Zoë", ["staff", "managers"])
    assert client.get("/api/state", headers={"Host": "rebound.test"}).status_code == 403


@pytest.mark.anyio
async def test_under_another_server_nobody_pretends_from_another_machine(office):
    transport = httpx2.ASGITransport(ChatApp(office.root), client=("192.0.2.1", 5000))
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
        assert {(await client.get(path, headers=PRETEND)).status_code for path in PATHS} == {403}


def test_locally_it_listens_only_on_loopback(office):
    refused = office.cli("serve", "--host", "127.0.0.2", status=2)
    assert "listens only on 127.0.0.1" in refused.output


@pytest.mark.slow
@pytest.mark.parametrize("env", [SIGNED_IN, {}])
def test_another_site_may_only_link_to_the_page(start, env):
    client = start(env)("Ada")
    for headers in (
        {"Origin": "https://other.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert client.get("/api/state", headers=headers).status_code == 403
        assert client.post("/ag-ui/plain", headers=headers).status_code == 403
    page = client.get("/", headers={"Sec-Fetch-Site": "cross-site"})
    assert page.status_code == 200
    assert "default-src 'self'" in page.headers["content-security-policy"]


@pytest.mark.parametrize(("scope", "length"), [("", 0), ("api://orders/use", 12)])
def test_a_token_is_passed_on_only_for_the_projects_api(start, agents, scope, length):
    model = agents.script(Call("token"), "Done.")
    client = start(SIGNED_IN | {"CHAT_API_SCOPE": scope})("Ada")
    client.headers["X-MS-TOKEN-AAD-ACCESS-TOKEN"] = "secret-token"
    client.ask("buyer", "Who am I?")
    assert f"{length} characters" in str(model.prompts[-1])


def test_any_sign_of_the_platform_turns_pretending_off():
    os.environ["WEBSITE_INSTANCE_ID"] = "1"
    assert SignIn.from_environment() == SignIn(is_deployed=True, is_on=False, has_tokens=False)


def test_claims_are_read_by_their_long_names_too():
    header = principal(
        ("http://schemas.microsoft.com/identity/claims/tenantid", "t"),
        ("http://schemas.microsoft.com/identity/claims/objectidentifier", "o"),
        ("http://schemas.microsoft.com/ws/2008/06/identity/claims/role", "staff"),
        ("name", "Zoë"),
    )
    assert DEPLOYED.caller(Headers(header)) == Caller("t:o", "Zoë", ("staff",))


@given(
    st.one_of(
        st.text(st.characters(max_codepoint=255)).map(lambda text: {"x-ms-client-principal": text}),
        st.lists(st.tuples(st.sampled_from(["tid", "name", "roles"]), st.text())).map(
            lambda claims: principal(*claims)
        ),
        st.just(principal(("tid", "t"), ("oid", "one"), ("oid", "two"))),
    )
)
def test_a_header_that_does_not_name_one_person_is_refused(header):
    assert DEPLOYED.caller(Headers(signed_in("Ada"))).id == "tenant:ada"
    with pytest.raises(HTTPException, match="401"):
        DEPLOYED.caller(Headers(header))
