"""Which settings are secrets. docs/secrets.md states the same rule for users."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

CONNECTION = "FOUNDRY_CONNECTION_"
MIN_LENGTH = 4  # masking a shorter value would garble ordinary text

KEY = r"(?<!TUR)(?<!MON)(?<!DON)(?<!HOC)(?<!JOC)KEYS?"  # APIKEY, but no TURKEY or HOCKEY
SECRET_NAME = re.compile(
    r"(PASSWORD|PASSWD|PASSPHRASE|SECRETS?|CREDENTIALS?|CONNECTION_?STRING|API_?KEYS?)(_|\d|$)"
    rf"|({KEY}|TOKEN)_?\d*$"
    r"|(^|_)(PASS|PAT|SAS|AUTH|AUTHORIZATION|BEARER|COOKIE|WEBHOOK|WEBHOOK_URL|SAS_URL)$|_PWD?$"
)
DOUBTFUL_NAME = re.compile(rf"({KEY}|TOKEN|(^|_)PASS|_PWD)(_|\d|$)")
KEY_OF_DATA = re.compile(
    r"(^|_)(PRIMARY|FOREIGN|UNIQUE|JOIN|GROUP|LOOKUP|ROUTING|IDEMPOTENCY|SHARD)_?KEYS?$"
)
NAME_OF_SOMETHING_ELSE = re.compile(
    r"_(NAME|ID|FILE|PATH|DIR|TYPE|HEADER|SCOPE|LIMIT|ENDPOINT|VAULT|SECONDS)$"
    r"|_(TTL|LENGTH|SIZE|COUNT|MINUTES|HOURS|DAYS|ENCODING|ALGORITHM|FORMAT|FIELD|COLUMN)$"
    r"|(?<!WEBHOOK)(?<!SECRET)(?<!SAS)_UR[LI]$|_(HOST|HOSTNAME|SERVER|DOMAIN|PORT)$"
    r"|(^|_)(SORT|PARTITION|ROW|CACHE|PROJECT|PUBLIC)_?KEY$"
)

URL_PASSWORD = re.compile(r"""://[^/:@\s[]*:(?!\d+[/?,;"'])(\S+?)@(?![^/?\s]*@)""")
UNNAMED_PARTS = (
    URL_PASSWORD,
    re.compile(r"://([\w-]*[A-Za-z0-9]{16}[\w-]*)@"),  # a token in place of a user
    re.compile(r"^[\w.-]+:(?!//)(\S+)@(?:tcp|unix)\("),  # MySQL's user:password@tcp(host)
    re.compile(r"^(?:jdbc:oracle:\w+:)?\w+/([^\s/@]+)@(?://|\(|[\w.-]+:\d+[:/])"),  # Oracle's
    re.compile(r"^(?:bearer|basic|token) +(\S+)$", re.IGNORECASE),
)
FIELD = re.compile(r"""(?<![\w-])([A-Za-z][\w-]*)(?: *= *|["']\s*:\s*(?=["']))""")
QUOTED = re.compile(r"""'((?:\\.|''|[^'])*)'|"((?:\\.|""|[^"])*)"|\{((?:\}\}|[^}])*)\}""")
NEXT_FIELD = re.compile(r";[\w ]+=|[,&\s]\w+=")
UNQUOTED = {";": r"[^;\n]*", ",": r"[^,\n]*", "?": r"[^&\s]*", "&": r"[^&\s]*"}  # by separator


@dataclass(frozen=True)
class Secret:
    """A value to mask, and the setting that holds it."""

    setting: str
    value: str
    is_declared: bool = False  # the project said so, or Foundry sends it to an API


@dataclass(frozen=True)
class SecretNames:
    """Where a project overrules the rule, under [tool.foundry]. Names are in upper case."""

    secrets: frozenset[str] = frozenset()
    not_secrets: frozenset[str] = frozenset()

    def is_secret(self, name: str) -> bool:
        """Whether a setting of this name holds a secret, whatever its value."""
        name = name.upper()
        return name in self.secrets or (name not in self.not_secrets and is_secret_name(name))


def find_secrets(
    values: Mapping[str, str], from_file: Mapping[str, str], names: SecretNames
) -> list[Secret]:
    """The secrets among the settings, with those in `.env` that the environment overrides."""
    found = []
    for name, value in dict.fromkeys([*values.items(), *from_file.items()]):
        if name in names.not_secrets:
            continue
        is_declared = name in names.secrets or name.startswith(CONNECTION)
        for secret in _secrets_in(name, value.strip(), is_declared, name in from_file):
            found.append(Secret(name, secret, is_declared))
    return found


def is_secret_name(name: str) -> bool:
    """Whether a setting of this name holds a secret, whatever its value."""
    name = name.upper()
    if name.startswith(CONNECTION) or name == "IDENTITY_HEADER":
        return True
    if NAME_OF_SOMETHING_ELSE.search(name) or KEY_OF_DATA.search(name):
        return False
    return bool(SECRET_NAME.search(name))


def passwords_in(text: str) -> list[str]:
    """The passwords and keys of the URLs and connection strings that a text quotes."""
    named = r"PASSWORD$|PASSWD$|^PWD$|SECRET$|(ACCOUNT|ACCESS|API)_?KEY$|ACCESS_?TOKEN$|^SIG$"
    fields = [value for name, value in _fields(text, re.compile(named))]
    return list(filter(_can_be_masked, URL_PASSWORD.findall(text) + fields))


@lru_cache(maxsize=1024)  # a Function App reads the settings for each invocation
def _secrets_in(name: str, value: str, is_declared: bool, in_env_file: bool) -> tuple[str, ...]:
    found = list(_secret_parts(value))
    found += [unquote(part) for part in found]
    may_be_key = in_env_file and not NAME_OF_SOMETHING_ELSE.search(name)
    if is_declared or _is_secret(name, value) or (may_be_key and _looks_generated(value)):
        found.append(value)
        found += filter(_looks_generated, re.split(r"[,\s]+", value))  # a list of keys
    return tuple(filter(_can_be_masked, dict.fromkeys(found)))


def _can_be_masked(value: str) -> bool:
    return len(value) >= MIN_LENGTH and value.lower() not in ("true", "false", "none", "null")


def _is_secret(name: str, value: str) -> bool:
    if is_secret_name(name):
        return True
    if NAME_OF_SOMETHING_ELSE.search(name) or not DOUBTFUL_NAME.search(name):
        return False
    return _mixes_letters_and_digits(value)


def _mixes_letters_and_digits(value: str) -> bool:
    return bool(re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])\S{8,}", value, re.DOTALL))


def _looks_generated(value: str) -> bool:
    """Whether it has a long run of letters and digits that does not read as words and numbers."""
    if not re.fullmatch(r"(?!/)[\w+/=.~-]+", value) or not _mixes_letters_and_digits(value):
        return False
    for run in re.findall(r"[A-Za-z0-9]{16,}", value):
        pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", run)
        if len(run) < 5 * len(pieces) or len(run) >= 32:
            return True
    return False


def _secret_parts(value: str) -> Iterator[str]:
    for pattern in UNNAMED_PARTS:
        yield from pattern.findall(value)
    named = re.compile(r"(KEY|TOKEN|SECRET|PASS(WORD|WD)?|PWD|SIGNATURE)$|^(SIG|CODE)$")
    for name, part in _fields(value, named):
        if name == "CODE":  # a Function App's key, or an airport
            if _mixes_letters_and_digits(part):
                yield part
        elif name.endswith(("PWD", "SIG", "SIGNATURE")) or _is_secret(name, part):
            yield part


def _fields(text: str, named: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """Some of the `name=value` and `"name": "value"` in a text, as written and as meant."""
    for field in FIELD.finditer(text):
        name = field[1].upper().replace("-", "_")
        if not named.search(name):
            continue
        quoted = QUOTED.match(text, field.end())
        if quoted:
            yield name, quoted[0][1:-1]
            yield name, _without_quotes(quoted[0])
        else:
            yield name, _bare_value(text[: field.start()], text[field.end() :])


def _without_quotes(quoted: str) -> str:
    closing = quoted[-1]
    inside = quoted[1:-1].replace(closing * 2, closing).replace("\\n", "\n")
    return re.sub(r"""\\([\\'"/])""", r"\1", inside)


def _bare_value(before: str, rest: str) -> str:
    """A value ends at the separator that stands before its name, or else before the next name."""
    separator = before.rstrip()[-1:]
    following = NEXT_FIELD.search(rest)
    if separator not in UNQUOTED and following:
        separator = following[0][0]
    value: str = re.findall("^" + UNQUOTED.get(separator, r"\S*"), rest)[0]
    return value.strip().removesuffix(";")
