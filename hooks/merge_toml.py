"""Merge a user's changes to a TOML file with the template's, key by key, keeping comments."""

import json
import tomllib
from itertools import takewhile
from typing import Any

# A table's header, then each of its keys with the text that sets it and the comments above that.
Entries = dict[str, str]
Tables = dict[str, Entries]
HEADER = ""  # the key under which a table keeps the text of its own header


def split_tables(text: str) -> tuple[Tables, str]:
    """A file's tables, and the comments after them. An entry ends where it first parses."""
    tomllib.loads(text)  # or all that follows an error would be dropped
    tables: Tables = {"": {}}
    entries = tables[""]
    pending = ""
    for line in f"{text.rstrip()}\n".splitlines(keepends=True):
        pending += line
        try:
            parsed = tomllib.loads(pending)
        except tomllib.TOMLDecodeError:
            continue
        if not parsed:
            continue
        first = next(row.strip() for row in pending.splitlines() if has_content(row))
        if first.startswith("["):
            name = repr(parsed)
            while name in tables:  # an array of tables repeats its header
                name += "+"
            entries = tables[name] = {HEADER: pending}
        else:
            entries[first.partition("=")[0].strip()] = pending
        pending = ""
    return tables, pending


def has_content(line: str) -> bool:
    """Whether a line is more than a comment."""
    return bool(line.strip()) and not line.lstrip().startswith("#")


def split_comments(entry: str) -> tuple[str, str]:
    """The comments above an entry, and the rest of it."""
    lines = entry.splitlines(keepends=True)
    comments = "".join(takewhile(lambda line: not has_content(line), lines))
    return comments, entry.removeprefix(comments)


def merge_text(old: str, mine: str, new: str) -> str:
    """The user's text if they changed it, and else the template's."""
    return new if mine == old else mine


def value_of(setting: str) -> Any:
    """What a line or several set, however they are laid out. None if there is no text."""
    return next(iter(tomllib.loads(setting).values()), None)


def is_text_list(value: object) -> bool:
    """Whether a value is a list of strings, or is absent."""
    if isinstance(value, list):
        return all(isinstance(item, str) for item in value)
    return value is None


def merge_entry(key: str, old: str, mine: str, new: str) -> str:
    """One key with its comments. It is empty if the key is gone."""
    comments, settings = zip(*map(split_comments, (old, mine, new)), strict=True)
    setting = merge_setting(key, *settings)
    return merge_text(*comments) + setting if setting else ""


def merge_setting(key: str, old: str, mine: str, new: str) -> str:
    """The user's value wins, but a list takes the additions and removals of both sides."""
    values = [value_of(setting) for setting in (old, mine, new)]
    if value_of(new) == value_of(old):
        return merge_text(old, mine, new)
    if value_of(mine) == value_of(old):
        return new
    if not mine or not all(map(is_text_list, values)):
        return mine
    old_items, my_items, new_items = (value or [] for value in values)
    items = [item for item in new_items if item in my_items or item not in old_items]
    items += [item for item in my_items if item not in old_items and item not in items]
    if not items and not new:
        return ""
    rows = "".join(f"    {json.dumps(item, ensure_ascii=False)},\n" for item in items)
    return f"{key} = [\n{rows}]\n"


def merge_table(old: Entries, mine: Entries, new: Entries) -> str:
    """One table's text. It is empty if the table is gone."""
    old_header, my_header, new_header = (table.get(HEADER, "") for table in (old, mine, new))
    header = merge_text(old_header, my_header, new_header) or my_header or new_header
    if header.rstrip().endswith("]]") and mine != old:
        return "".join(mine.values())  # its place in the array says little about which one it is
    body = ""
    for key in new | mine:
        if key != HEADER:
            body += merge_entry(key, old.get(key, ""), mine.get(key, ""), new.get(key, ""))
    if body or (new and (mine or not old)):
        return header + body
    return ""


def merge_toml(old: str, mine: str, new: str) -> str:
    """The template's new file, with what the user changed in its old one."""
    if mine == old:
        return new
    if new == old:
        return mine
    (old_tables, my_tables, new_tables), ends = zip(
        *map(split_tables, (old, mine, new)), strict=True
    )
    tables = "".join(
        merge_table(old_tables.get(name, {}), my_tables.get(name, {}), new_tables.get(name, {}))
        for name in new_tables | my_tables
    )
    return tables + merge_text(*ends)
