"""Which settings are secrets, and how they are found in text."""

import html
import json
from base64 import b64encode
from urllib.parse import quote, quote_plus

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foundry_agents import RunError
from foundry_agents.masking import NOTE, Masker, SecretNames, find_secrets

seeded = settings(derandomize=True, deadline=None)


def masker_of(**env_file):
    return Masker(find_secrets(env_file, env_file, SecretNames()))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SHOP_APIKEY", "hunter2"),
        ("SHOP_KEY", "swordfish"),
        ("SHOP_KEY_2", "swordfish"),
        ("DB_PASSWORD", "1234"),
        ("DB_PASSWORD_PROD", "swordfish"),
        ("API_KEY_PROD", "swordfish"),
        ("SHOP_KEY_PROD", "k7f2m9x4"),
        ("TOKEN_FOR_SHOP", "0b9d6e0c-5f0a-4c7e-9a51-3d2f8e7b6a14"),
        ("COSMOS_PRIMARY_KEY", "Zx8/q+Lm2Vb7Tn0=="),
        ("PAGERDUTY_ROUTING_KEY", "0b9d6e0c5f0a4c7e9a513d2f8e7b6a14"),
        ("DB_PW", "swordfish"),
        ("DB_PASS_PROD", "k7f2m9x4"),
        ("GITHUB_PAT", "hunter2"),
        ("CLIENT_SECRET_2", "hunter2"),
        ("FOUNDRY_CONNECTION_SHOP_ID", "hunter2"),
        ("SHOP", "a1b2c3d4e5f6a7b8c9d0"),
        ("SHOP", "9f86d081884c7d65"),
        ("SHOP", "qwhzkvmtrxplbnsd7gfjcyuaeoiwzkxq"),
        ("BLOB_SAS_URL", "https://blob.test/hunter2"),
        ("SLACK_WEBHOOK_URL", "https://hooks.test/hunter2"),
    ],
)
def test_a_secret_setting_is_masked_and_named(name, value):
    masker = masker_of(**{name: value})
    assert masker.result({"a": f"<{value}>"}) == ({"a": "<***>", "masked": NOTE}, [name])
    assert masker.names == [name]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PRIMARY_KEY", "customer_id"),
        ("JOIN_KEY", "region"),
        ("ROUTING_KEY", "europe"),
        ("KEY_ACCOUNT", "Contoso"),
        ("STORAGE_ACCOUNT", "stcontosoprod2024eastus"),
        ("REPORT", "ContosoSalesReport2024"),
        ("REPORT", "NorthWindSalesByDay"),
        ("TOKEN_BUDGET", "2000"),
        ("PASS_MARK", "distinction"),
        ("KEY_DATE", "2024-01-31"),
        ("MAX_TOKENS", "4096"),
        ("USE_TOKEN", "true"),
        ("API_KEY_NAME", "X-API-Key"),
        ("SORT_KEY", "customer_id"),
        ("PWD", "/home/shop"),
        ("KEY_VAULT_URL", "https://shop.vault.test"),
        ("FOUNDRY_MODEL_NAME", "gpt-5.4-mini"),
        ("AZURE_TENANT_ID", "72f988bf86f141af91ab2d7cd011db47"),
        ("TURKEY_OFFICE", "Istanbul"),
        ("TOKEN_TTL", "3600"),
        ("HOCKEY_API_URL", "https://hockey.test"),
        ("PASSWORD_RESET_API_URL", "https://reset.test"),
        ("ORDERS_HOST", "func-abcdefghij1234567.test"),
        ("FEED", "https://feed.test/?zipcode=10001&code=ENGM&sortKey=date&bypass=cache"),
        ("IMAGE", "library/python@sha256:0123"),
    ],
)
def test_an_ordinary_setting_is_left_in_results(name, value):
    masker = masker_of(**{name: value})
    assert masker.result([value]) == ([value], [])
    assert masker.names == []


CONNECTION_STRINGS = [
    ("host=db user=app password=<> sslmode=require", "hun;ter,2"),
    ("password=<> host=db", "hunter-2"),
    ("host=db password = '<>' sslmode=require", "hun ter 2"),
    ("cache:6380,password=<>,ssl=True", "hun+ter/2="),
    ("Server=db;User ID=app;Password=<>;Encrypt=True", "hun ter,2"),
    ('Server=db; Password="<>"; Encrypt=True', "hun;ter2"),
    ("Driver={ODBC Driver 18};Uid=app;Pwd={<>};", "hun;ter2"),
    ("jdbc:postgresql://db/app?user=app&password=<>&ssl=true", "hunter-2"),
    ("postgres://app:<>@db/app", "hun@ter2"),
    ("rediss://:<>@cache:6380", "hun+ter/2="),
    ("AccountName=shop;AccountKey=<>;Suffix=net", "hunter2=="),
    ("Endpoint=sb://bus/;SharedAccessKeyName=root;SharedAccessKey=<>", "hunter2="),
    ("https://blob.test/a?sv=2024&sig=<>", "hunter%2B2"),
    ("{'user': 'app', 'password': '<>'}", "hunter 2"),
]
OTHER_HOLDERS = [
    ("app:<>@tcp(db:3306)/shop", "hunter-2"),
    ("jdbc:oracle:thin:app/<>@db:1521/shop", "hunter-2"),
    ("https://feed.test/rss?a=1&api_key=<>", "hunter2"),
    ("https://func.test/api/run?code=<>", "Zx8qLm2Vb7=="),
    ("Bearer <>", "hunter2"),
    ("https://<>@git.test/a", "ghp_a1b2c3d4e5f6a7b8c9"),
    ('{"user": "shop", "private_key": "<>"}', "hunter2"),
]


@pytest.mark.parametrize(("form", "password"), CONNECTION_STRINGS + OTHER_HOLDERS)
def test_only_the_password_in_a_setting_is_masked(form, password):
    value = form.replace("<>", password)
    masker = masker_of(BACKEND=value)
    assert masker.text(value) == form.replace("<>", "***")
    assert masker.text(f"[{password}]") == "[***]"


@pytest.mark.parametrize(("form", "password"), CONNECTION_STRINGS)
def test_an_error_loses_a_password_that_no_setting_holds(form, password):
    message = f"Cannot connect to {form}"
    assert Masker().error(message.replace("<>", password)) == message.replace("<>", "***")


@pytest.mark.parametrize("field", ["api_key", "apikey", "access_token", "client_secret"])
def test_an_error_loses_the_key_in_a_url(field):
    message = f"401 for url: https://shop.test/?{field}=<>&sort_key=name"
    assert Masker().error(message.replace("<>", "k7f2m9x4")) == message.replace("<>", "***")


def test_a_secret_that_comes_back_as_a_number_is_masked():
    masked = {"code": "***", "id": 148213377, "masked": NOTE}
    result = masker_of(DOOR_SECRET="48213377").result({"code": 48213377, "id": 148213377})
    assert result == (masked, ["DOOR_SECRET"])


def test_a_password_is_masked_as_the_driver_reads_it():
    masker = masker_of(
        A="postgres://app:hunter%402@db/app",
        B="Uid=app;Pwd={one}}two}",
        C=r"host=db password='it\'s mine'",
        D='{"private_key": "line-1\\nline-2"}',
        SHOP_KEYS="a1b2c3d4e5f6a7b8c9,z1b2c3d4e5f6a7b8c9",
    )
    for password in ["hunter@2", "one}two", "it's mine", "line-1\nline-2", "z1b2c3d4e5f6a7b8c9"]:
        assert masker.text(password) == "***"


ENCODINGS = [
    str,
    quote,
    quote_plus,
    html.escape,
    lambda text: quote(quote(text, safe="")),
    lambda text: str(httpx2.URL("https://shop.test", params={"k": text})).partition("=")[2],
    lambda text: repr(text)[1:-1],
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text)[1:-1].replace("+", "\\u002B"),
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    lambda text: json.dumps(json.dumps(text)[1:-1].replace("/", "\\/"))[1:-1],
    lambda text: b64encode(text.encode()).decode(),
]


@seeded
@given(st.text(st.characters(codec="utf-8"), max_size=20))
def test_a_secret_is_masked_in_every_encoding(middle):
    secret = f"zq+{middle}/qz"
    masker = masker_of(SHOP_KEY=secret)
    for encode in ENCODINGS:
        assert masker.text(f"<{encode(secret)}>") == "<***>"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_basic_header_is_masked(user):
    header = b64encode(f"{user}:correct-horse-battery".encode()).decode()
    assert len(masker_of(SHOP_PASSWORD="correct-horse-battery").text(header)) < len(header) - 20


def test_secrets_that_overlap_leave_no_end():
    assert masker_of(A_KEY="abc-123", B_KEY="123-xyz").text("<abc-123-xyz>") == "<***>"


def test_a_password_that_is_a_word_is_masked_only_as_a_word():
    masker = masker_of(DB_PASSWORD="test", PIN_PASSWORD="1234")
    assert masker.error("The latest testament, A-12345") == "The latest testament, A-12345"
    assert masker.error("a=test&b=c%3Dtest \\ntest") == "a=***&b=c%3D*** \\n***"


def test_an_answer_may_use_a_word_that_is_a_password_unless_foundry_sends_it():
    assert masker_of(DB_PASSWORD="postgres").text("Use postgres.") == "Use postgres."
    assert masker_of(FOUNDRY_CONNECTION_DB="postgres").text("Use postgres.") == "Use ***."


@pytest.mark.parametrize(
    ("output", "told"),
    [
        ("a hunter2", f"a ***\n\n{NOTE}"),
        (["hunter2", 1], {"result": ["***", 1], "masked": NOTE}),
        ({"masked": "hunter2"}, {"result": {"masked": "***"}, "masked": NOTE}),
    ],
)
def test_a_masked_result_of_any_shape_says_so(output, told):
    assert masker_of(SHOP_KEY="hunter2").result(output) == (told, ["SHOP_KEY"])


def test_a_secret_for_one_question_stays_out_of_the_shared_masker():
    shared = masker_of(SHOP_KEY="hunter2")
    assert shared.including("eyJ.abc").text("hunter2 eyJ.abc") == "*** ***"
    assert shared.text("hunter2 eyJ.abc") == "*** eyJ.abc"


def test_a_masked_error_keeps_its_facts():
    with pytest.raises(RunError) as raised, masker_of(SHOP_KEY="hunter2").errors():
        raise RunError("busy", "Not now, hunter2.", 429, retry_after=3)
    error = raised.value
    assert (error.message, error.status, error.retry_after) == ("Not now, ***.", 429, 3)


@seeded
@given(st.lists(st.text("ab1%\\/ ", min_size=4, max_size=7), min_size=1, max_size=3), st.data())
def test_any_split_of_a_stream_gives_the_same_text_as_the_whole(secrets, data):
    masker = Masker().including("abab")
    for secret in secrets:
        masker = masker.including(secret)
    forms = [encode(secret) for secret in [*secrets, "abab"] for encode in ENCODINGS]
    parts = st.sampled_from(forms) | st.text("ab1%25\\n ", max_size=3)
    text = "".join(data.draw(st.lists(parts, max_size=6)))
    cuts = sorted(data.draw(st.sets(st.integers(0, len(text)))))
    pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    for split in (pieces, list(text)):
        stream = masker.stream()
        assert "".join(map(stream.feed, split)) + stream.flush() == masker.text(text)


def test_a_stream_holds_back_only_what_may_become_a_secret():
    stream = masker_of(SHOP_KEY="p@ss!word").stream()
    pieces = ["It is sunny", " at p@", "rk, p@ss", "!word", " p@s"]
    assert [stream.feed(piece) for piece in pieces] == ["It is sunny", " at ", "p@rk, ", "***", " "]
    assert stream.flush() == "p@s"
