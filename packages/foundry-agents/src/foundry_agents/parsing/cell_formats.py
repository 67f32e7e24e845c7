"""What a workbook's cell shows, given its value and its number format (ECMA-376, 18.8.31).

The one Python library that does this, ssf, brings 40 MB of locale data with it.
"""

import operator
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

# The formats that a workbook names by number alone. Those that show the currency of the
# reader's own computer have none here, since the file does not say which it is.
BUILT_IN = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    14: "yyyy-mm-dd",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    20: "h:mm",
    21: "h:mm:ss",
    22: "yyyy-mm-dd h:mm",
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss.0",
    48: "##0.0E+0",
    **dict.fromkeys([5, 6, 37, 38, 41, 42], "#,##0"),
    **dict.fromkeys([7, 8, 39, 40, 43, 44], "#,##0.00"),
}
TOKEN = re.compile(
    r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|e[+-]0+|y+|m+|d+|h+|s+|.', re.IGNORECASE | re.DOTALL
)
CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+(?:\.\d+)?)\]")
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">": operator.gt,
    ">=": operator.ge,
    "<>": operator.ne,
}
DIGITS = ("0", "#", "?")
EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)

Section = tuple[str, ...]  # the tokens between two semicolons


def shown(value: object, number_format: str) -> str:
    """The text of a cell. A whole date is always written as 2026-03-14, which has one meaning."""
    sections = _sections(number_format)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(Decimal(f"{value:.15g}" if value % 1 else repr(value)), sections)
    if isinstance(value, date | time | timedelta):
        return _moment(value, sections[0])
    text = str(value)
    if text and (len(sections) > 3 or "@" in sections[-1]):
        return "".join(text if token == "@" else _literal(token) for token in sections[-1])
    return text


def may_hide(number_format: str) -> bool:
    """Whether the format shows nothing for some text or number, as `;;;` and `0;;` do."""
    return not all(shown(value, number_format).strip() for value in ("a", 1, -1, 10**15, -(10**15)))


@lru_cache(maxsize=256)
def _sections(number_format: str) -> list[Section]:
    sections: list[Section] = [()]
    for token in TOKEN.findall(number_format[:255] or "General"):  # Excel's own limit
        if token == ";":
            sections.append(())
        else:
            sections[-1] += (token,)
    return sections


def _literal(token: str) -> str:
    if token.startswith("[$"):  # a currency and its locale, as in [$€-407]
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":  # a colour, a condition, or padding
        return ""
    if token[0] == '"':
        return token[1:-1]
    return token.removeprefix("\\")


def _number(value: Decimal, sections: list[Section]) -> str:
    for_numbers = [section for section in sections[:3] if "@" not in section]
    section, has_own_sign = _section_for(value, for_numbers)
    text = _unsigned(abs(value), section).strip()
    if value < 0 and has_own_sign:  # colour alone, as in 0;[Red]0, would be lost
        for_positive, _ = _section_for(-value, for_numbers)
        has_own_sign = _around(text) != _around(_unsigned(-value, for_positive))
    if value >= 0 or has_own_sign or text == _unsigned(Decimal(0), section).strip():
        return text  # what is rounded to zero has no sign
    return f"-{text}"


def _around(text: str) -> str:
    """What stands around a number. More decimals do not tell a reader that it is negative."""
    return re.sub(r"[\d.,\s]", "", text)


def _section_for(value: Decimal, sections: list[Section]) -> tuple[Section, bool]:
    """The section that applies, and whether it marks a negative number in its own way."""
    defaults = {1: [""], 2: ["[>=0]", ""], 3: ["[>0]", "[<0]", ""]}.get(len(sections), [])
    has_conditions = any(CONDITION.match(token) for section in sections for token in section)
    for section, default in zip(sections, defaults, strict=True):
        tokens = section if has_conditions else (default,)
        condition = next(filter(None, map(CONDITION.match, tokens)), None)
        if not condition:
            return section, len(sections) > 1 and not has_conditions
        if COMPARISONS[condition[1]](value, Decimal(condition[2])):
            return section, condition[1].startswith("<") and Decimal(condition[2]) <= 0
    return ("General",), False


def _unsigned(value: Decimal, section: Section) -> str:
    places = [index for index, token in enumerate(section) if token in DIGITS]
    if not places:
        plain = f"{value.normalize(EXACT):f}"
        if any(token[0].lower() in "ymdhs" for token in section):  # too large or small to be a date
            return plain
        return "".join(plain if t.lower() == "general" else _literal(t) for t in section)
    start, end = places[0], places[-1] + 1
    if section[start - 1 : start] == (".",):
        start -= 1
    while end < len(section) and re.fullmatch(r"[,/\d]|[eE][+-]0+", section[end]):
        end += 1
    before = "".join(map(_literal, section[:start]))
    after = "".join(map(_literal, section[end:]))
    return before + _digits(value * 100 ** section.count("%"), section[start:end]) + after


def _digits(value: Decimal, pattern: Section) -> str:
    code = "".join(pattern)
    fraction = re.fullmatch(r"(.* )?[#?0]+/([#?0]{1,9}|[1-9]\d*)", code.replace("\\", ""))
    if fraction and "?" in code:
        return _fraction(value, fraction[2], has_whole_part=bool(fraction[1]))
    while pattern[-1] == ",":  # each one at the end shows thousands
        pattern = pattern[:-1]
        value /= 1000
    point = pattern.index(".") if "." in pattern else len(pattern)
    decimals = [token for token in pattern[point:] if token in DIGITS]
    if pattern[-1][0] in "eE":
        return f"{float(value):.{len(decimals)}E}"
    rounded = value.quantize(Decimal(1).scaleb(-len(decimals)), context=EXACT)
    whole, _, part = f"{rounded:f}".partition(".")
    part = part.rstrip("0").ljust(decimals.count("0"), "0")
    return _whole_part(whole, pattern[:point]) + (f".{part}" if part else "")


def _whole_part(digits: str, pattern: Section) -> str:
    """Digits fill their places from the right, around any text, as in a phone number."""
    digits = digits.lstrip("0").zfill(pattern.count("0"))
    if "," in pattern:
        return re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", digits)
    text = ""
    for token in reversed(pattern):
        if token in DIGITS:
            text = digits[-1:] + text
            digits = digits[:-1]
        else:
            text = _literal(token) + text
    return digits + text


def _fraction(value: Decimal, denominator: str, has_whole_part: bool) -> str:
    if denominator[0] in DIGITS:
        nearest = Fraction(value).limit_denominator(10 ** len(denominator) - 1)
        above, below = nearest.as_integer_ratio()
    else:
        below = int(denominator)
        above = round(value * below)
    whole, rest = divmod(above, below)
    if not rest:
        return str(whole)
    return f"{whole} {rest}/{below}" if whole and has_whole_part else f"{above}/{below}"


def _moment(value: date | time | timedelta, section: Section) -> str:
    day_zero = datetime(1899, 12, 31)
    if isinstance(value, timedelta):
        if value < timedelta():
            return "-" + _moment(-value, section)
        moment = day_zero + value
    elif isinstance(value, time):
        moment = datetime.combine(day_zero, value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    codes = _time_codes(section)
    # A format may leave the choice to the reader's computer, or be one that we do not know.
    if "general" in codes or "[$-f800]" in codes:
        return str(value).removesuffix(" 00:00:00")
    if "0" not in codes and moment.date() < date.max:  # databases write "never" as its last moment
        moment = (moment + timedelta(milliseconds=500)).replace(microsecond=0)
    parts = _time_parts(moment, moment - day_zero, is_12_hour="am/pm" in codes)
    texts = [parts.get(code, _literal(token)) for code, token in zip(codes, section, strict=True)]
    fractions = iter(f"{moment:%f}")
    texts = [next(fractions, "0") if c == "0" else t for c, t in zip(codes, texts, strict=True)]
    days = [i for i, code in enumerate(codes) if code in ("d", "dd") or code[0] in "my"]
    if {codes[index][0] for index in days} == set("dmy"):
        texts[days[0] : days[-1] + 1] = [moment.date().isoformat()]
    return "".join(texts)


def _time_codes(section: Section) -> list[str]:
    """The tokens in lower case. `m` means minutes after hours or before seconds: that is `n`."""
    codes = [token.lower() for token in section]
    units = [(i, code.strip("[]")[:1]) for i, code in enumerate(codes)]
    units = [(i, unit) for i, unit in units if re.fullmatch(r"\[?([ymdhs])\1*\]?", codes[i])]
    letters = " " + "".join(unit for _, unit in units) + " "
    for position, (index, unit) in enumerate(units):
        is_by_a_time = letters[position] == "h" or letters[position + 2] == "s"
        if unit == "m" and codes[index] in ("m", "mm") and is_by_a_time:
            codes[index] = "n" * len(codes[index])
    return codes


def _time_parts(moment: datetime, elapsed: timedelta, is_12_hour: bool) -> dict[str, str]:
    seconds = int(elapsed.total_seconds())
    hour = (moment.hour % 12 or 12) if is_12_hour else moment.hour
    numbers = {"m": moment.month, "d": moment.day, "h": hour, "n": moment.minute}
    numbers["s"] = moment.second
    parts = {"am/pm": "AM" if moment.hour < 12 else "PM"}
    for letter, number in numbers.items():
        parts |= {letter: str(number), letter * 2: f"{number:02}"}
    for letter, number in {"h": seconds // 3600, "m": seconds // 60, "s": seconds}.items():
        parts |= {f"[{letter}]": str(number), f"[{letter * 2}]": f"{number:02}"}
    names = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}
    parts |= {code: moment.strftime(name) for code, name in names.items()}
    return parts | {"y": parts["yy"], "yyy": parts["yyyy"], "mmmmm": parts["mmm"][0]}
