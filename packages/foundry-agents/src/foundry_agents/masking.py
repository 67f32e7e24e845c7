"""Which settings are secrets, and keeping them out of text, however they are escaped or split.

docs/secrets.md states the same rules for users.
"""

import html
import json
import re
import traceback
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from .errors import ProjectError, RunError

# Which settings are secrets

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
        return name in self.secrets or (name not in self.not_secrets and _is_secret_name(name))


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


@lru_cache(maxsize=1024)  # a Function App reads the settings for each invocation
def _secrets_in(name: str, value: str, is_declared: bool, in_env_file: bool) -> tuple[str, ...]:
    found = list(_secret_parts(value))
    found += [unquote(part) for part in found]
    may_be_key = in_env_file and not NAME_OF_SOMETHING_ELSE.search(name)
    if is_declared or _is_secret(name, value) or (may_be_key and _looks_generated(value)):
        found.append(value)
        found += filter(_looks_generated, re.split(r"[,\s]+", value))  # a list of keys
    return tuple(filter(_can_be_masked, dict.fromkeys(found)))


def _is_secret(name: str, value: str) -> bool:
    if _is_secret_name(name):
        return True
    if NAME_OF_SOMETHING_ELSE.search(name) or not DOUBTFUL_NAME.search(name):
        return False
    return _mixes_letters_and_digits(value)


def _is_secret_name(name: str) -> bool:
    if name.startswith(CONNECTION) or name == "IDENTITY_HEADER":
        return True
    if NAME_OF_SOMETHING_ELSE.search(name) or KEY_OF_DATA.search(name):
        return False
    return bool(SECRET_NAME.search(name))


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


def _can_be_masked(value: str) -> bool:
    return len(value) >= MIN_LENGTH and value.lower() not in ("true", "false", "none", "null")


# The secrets inside a URL or a connection string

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


def _passwords_in(text: str) -> list[str]:
    """The passwords and keys of the URLs and connection strings that a text quotes."""
    named = r"PASSWORD$|PASSWD$|^PWD$|SECRET$|(ACCOUNT|ACCESS|API)_?KEY$|ACCESS_?TOKEN$|^SIG$"
    fields = [value for name, value in _fields(text, re.compile(named))]
    return list(filter(_can_be_masked, URL_PASSWORD.findall(text) + fields))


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


# Keeping them out of text

MASK = "***"
NOTE = f"A secret in this result was replaced by {MASK}, which is not the real value."
WORD_LENGTH = 12  # a shorter secret may be an ordinary word or number by chance
# An escape such as %3D or \n ends in a letter or digit, and yet a word may start after it.
WORD_START = re.compile(
    r"(?<![A-Za-z0-9])|(?<=%[0-9A-Fa-f]{2})|(?<=\\[nrt])|(?<=\\u[0-9A-Fa-f]{4})"
)
WORD_END = re.compile(r"(?![A-Za-z0-9])")
LOOK_BEHIND = 6  # the most that WORD_START looks at


class Masker:
    """Replaces secrets by `***`."""

    def __init__(self, secrets: Iterable[Secret] = ()) -> None:
        self._secrets = list(secrets)
        self._all = [pattern for secret in self._secrets for pattern in _patterns(secret)]
        # A model is never shown a password, so if it writes `postgres`, it means the word.
        self._distinct = [p for p in self._all if p.secret.is_declared or not p.is_word]

    @property
    def names(self) -> list[str]:
        """The settings that are secrets, or hold one."""
        return sorted({secret.setting for secret in self._secrets})

    def including(self, token: str) -> "Masker":
        """A masker that also knows a caller's token."""
        if len(token) < MIN_LENGTH:
            return self
        return Masker([*self._secrets, Secret("the caller's token", token, is_declared=True)])

    def text(self, text: str) -> str:
        """What a model or a person wrote, with no secret in it."""
        return _replace(text, _find(self._distinct, text))

    def value(self, value: Any) -> Any:
        """`text` for every text inside a JSON value."""
        return _mask_json(value, self._distinct)[0]

    def stream(self) -> "MaskedStream":
        """`text` for a text that comes in pieces."""
        return MaskedStream(self._distinct)

    def result(self, output: Any) -> tuple[Any, list[str]]:
        """A tool's result, which says so if it was masked, and the settings found in it."""
        masked, names = _mask_json(output, self._all)
        if not names:
            return output, []
        if isinstance(masked, str):
            return f"{masked}\n\n{NOTE}", sorted(names)
        if isinstance(masked, dict) and "masked" not in masked:
            return {**masked, "masked": NOTE}, sorted(names)
        return {"result": masked, "masked": NOTE}, sorted(names)

    def error(self, message: str) -> str:
        """An error's text without secrets, or the password of any connection string it quotes."""
        quoted = [_Pattern(Secret("", found), found) for found in set(_passwords_in(message))]
        return _replace(message, _find(self._all + quoted, message))

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Mask what the block raises, which can quote anything, such as a failed import."""
        try:
            yield
        except (ProjectError, RunError) as error:
            printed = "".join(traceback.format_exception(error))  # with its causes
            if self.error(printed) == printed:
                raise
            if isinstance(error, RunError):
                message = self.error(error.message)
                raise RunError(error.code, message, error.status, error.retry_after) from None
            raise type(error)(*map(self.error, error.messages)) from None


class MaskedStream:
    """Masks a text that comes in pieces. It holds back only what may yet become a secret."""

    def __init__(self, patterns: Sequence["_Pattern"]) -> None:
        self._patterns = patterns
        self._before = ""  # the end of what has been passed on
        self._held = ""

    def feed(self, piece: str) -> str:
        """As much of the text so far as is final."""
        text = self._before + self._held + piece
        start = len(self._before)
        characters = set(text[start:])
        patterns = [p for p in self._patterns if not characters.isdisjoint(p.initials)]
        cut = min((p.unfinished(text, start) for p in patterns), default=len(text))
        spans = _find(patterns, text, start)
        for span in reversed(spans):
            if span.start < cut < span.end:
                cut = span.start
        self._before, self._held = text[:cut][-LOOK_BEHIND:], text[cut:]
        return _replace(text[:cut], [span for span in spans if span.end <= cut])[start:]

    def flush(self) -> str:
        """The rest, at the end of the text."""
        text = self._before + self._held
        start = len(self._before)
        self._before = self._held = ""
        return _replace(text, _find(self._patterns, text, start))[start:]


class _Span(NamedTuple):
    start: int
    end: int
    setting: str


class _Pattern:
    """Finds one text, in which any character but a letter or digit may be escaped."""

    def __init__(self, secret: Secret, text: str) -> None:
        self.secret = secret
        self.is_word = text == secret.value and _is_like_a_word(text)
        self._text = text
        self.never_escaped = max(re.findall(r"[A-Za-z0-9]+", text), key=len, default="")

    @cached_property
    def _steps(self) -> list[tuple[str, ...]]:
        parts = re.findall(r"([A-Za-z0-9]+)|(.)", self._text, re.DOTALL)
        return [(run,) if run else _spellings(other) for run, other in parts]

    @cached_property
    def initials(self) -> set[str]:
        """The characters with which it can start."""
        return {spelling[0] for spelling in self._steps[0]}

    def spans(self, text: str, start: int) -> Iterator[_Span]:
        """Each place at which it stands in full."""
        if self.never_escaped not in text:
            return
        for at in self._starts(text, start, self._steps[0]):
            end, _ = self._follow(text, at)
            if end and (not self.is_word or WORD_END.match(text, end)):
                yield _Span(at, end, self.secret.setting)

    def unfinished(self, text: str, start: int) -> int:
        """The first place at which more text would decide, or else the end."""
        first = len(text)
        for at in self._starts(text, start, self.initials):
            end, may_go_on = self._follow(text, at)
            if may_go_on or (self.is_word and end == len(text)):
                first = min(first, at)
        return first

    def _starts(self, text: str, start: int, openings: Iterable[str]) -> Iterator[int]:
        for opening in openings:
            at = text.find(opening, start)
            while at >= 0:
                if not self.is_word or WORD_START.match(text, at):
                    yield at
                at = text.find(opening, at + 1)

    def _follow(self, text: str, at: int) -> tuple[int, bool]:
        """Where a match from here ends, or 0, and whether the text ends in the middle of one."""
        places = {at}  # more than one, as `%25` may be a whole escape or a `%` and more
        may_go_on = False
        for spellings in self._steps:
            reached = set()
            for place in places:
                for spelling in spellings:
                    found = text[place : place + len(spelling)]
                    if found == spelling:
                        reached.add(place + len(spelling))
                    elif spelling.startswith(found):
                        may_go_on = True
            if not reached:
                return 0, may_go_on
            places = reached
        return max(places), may_go_on


def _is_like_a_word(text: str) -> bool:
    return len(text) < WORD_LENGTH and (text.isalpha() or text.isdecimal())


def _patterns(secret: Secret) -> Iterator[_Pattern]:
    """The secret, and what Base64 makes of it at each offset, as in a Basic header."""
    content = secret.value.encode(errors="replace")
    texts = {secret.value, b64encode(content).decode()}
    for skipped in range(3):
        rest = content[skipped:]
        if len(rest) >= 6:  # anything shorter occurs by chance
            texts.add(b64encode(rest[: len(rest) // 3 * 3]).decode())
    return (_Pattern(secret, text) for text in texts)


@cache
def _spellings(character: str) -> tuple[str, ...]:
    """A character as it is written in URLs, JSON, Python and HTML."""
    found = {character, html.escape(character), f"&#{ord(character)};"}
    escaped = {repr(character)[1:-1], json.dumps(character)[1:-1], "\\" + character}
    in_utf8 = character.encode(errors="replace").hex()
    in_utf16 = character.encode("utf-16-be", errors="replace").hex()
    for case in (str.lower, str.upper):
        found.add(re.sub("(..)", r"%\1", case(in_utf8)))
        found.add(re.sub("(..)", r"%25\1", case(in_utf8)))  # in a URL that is a parameter
        found.add(f"&#x{case(f'{ord(character):x}')};")
        escaped.add(re.sub("(....)", r"\\u\1", case(in_utf16)))
    if character == " ":
        found.add("+")
    twice = {one.replace("\\", "\\\\").replace('"', '\\"') for one in escaped}  # JSON in JSON
    return tuple(found | escaped | twice)


def _find(patterns: Sequence[_Pattern], text: str, start: int = 0) -> list[_Span]:
    return sorted(span for pattern in patterns for span in pattern.spans(text, start))


def _replace(text: str, spans: Sequence[_Span]) -> str:
    """Secrets that overlap become one mask, so that no end of either is left."""
    kept = []
    done = 0
    for span in spans:
        if span.start >= done:
            kept += [text[done : span.start], MASK]
        done = max(done, span.end)
    return "".join(kept) + text[done:]


def _mask_json(value: Any, patterns: Sequence[_Pattern]) -> tuple[Any, set[str]]:
    """The masked value, and the settings that were in it."""
    names: set[str] = set()
    whole = str(value)  # one search here spares one in each text of a large value
    patterns = [pattern for pattern in patterns if pattern.never_escaped in whole]

    def mask(item: Any) -> Any:
        if isinstance(item, str):
            spans = _find(patterns, item)
            names.update(span.setting for span in spans)
            return _replace(item, spans)
        if isinstance(item, int) and _find(patterns, str(item)):  # an API may echo one as a number
            return mask(str(item))
        if isinstance(item, list):
            return [mask(one) for one in item]
        if isinstance(item, dict):
            return {mask(key): mask(one) for key, one in item.items()}
        return item

    return (mask(value) if patterns else value), names
