"""JSON objects of one kind and one parent, in order of creation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json, to_json

from ..errors import invalid, not_found
from .database import Database

Json = dict[str, Any]

MEMBERS = "kind = ? AND parent = ?"
LIVE = f"{MEMBERS} AND body IS NOT NULL"


def dump(value: Any) -> str:
    """Compact JSON text."""
    return to_json(value, inf_nan_mode="null").decode()


@dataclass(frozen=True)
class Page:
    """Some of a collection's objects."""

    objects: list[Json]
    has_more: bool


class Collection:
    """Objects as the service shows them, each under its `id`."""

    def __init__(self, database: Database, kind: str, parent: str = "") -> None:
        self._database = database
        self._kind = kind
        self._key = (kind, parent)

    def add(self, body: Json) -> Json:
        """Store an object as the newest, in place of any with its id."""
        sql = "INSERT OR REPLACE INTO objects (kind, parent, id, body) VALUES (?, ?, ?, ?)"
        self._run(sql, body["id"], dump(body))
        return body

    def update(self, body: Json) -> Json:
        """Change an object, which keeps its place. One that was deleted stays so."""
        sql = f"UPDATE objects SET body = ? WHERE {LIVE} AND id = ?"
        self._database.run(sql, dump(body), *self._key, body["id"])
        return body

    def find(self, id: str) -> Json | None:
        """The object, if it exists."""
        found = self._select("AND id = ?", id)
        if not found:
            return None
        return found[0]

    def get(self, id: str) -> Json:
        """The object, or the service's 404."""
        found = self.find(id)
        if found is None:
            raise not_found(f"{self._kind.capitalize()} {id}")
        return found

    def all(self) -> list[Json]:
        """Every object, oldest first."""
        return self._select("ORDER BY seq")

    def oldest_first(self) -> Iterator[Json]:
        """Every object, read only as far as it is needed."""
        after = None
        while objects := self.page(limit=100, order="asc", after=after).objects:
            yield from objects
            after = objects[-1]["id"]

    def newest(self) -> Json:
        """The last object added, of a collection that is not empty."""
        return self._select("ORDER BY seq DESC LIMIT 1")[0]

    def count(self) -> int:
        """How many objects there are."""
        return int(self._run(f"SELECT count(*) FROM objects WHERE {LIVE}")[0][0])

    def delete(self, id: str) -> None:
        """Delete an object, whose id still works as a paging cursor. A missing one is a 404."""
        self.get(id)
        self._run(f"UPDATE objects SET body = NULL WHERE {MEMBERS} AND id = ?", id)

    def discard(self, id: str) -> None:
        """Leave no trace of an object, whether or not it exists."""
        self._run(f"DELETE FROM objects WHERE {MEMBERS} AND id = ?", id)

    def clear(self) -> None:
        """Leave no trace of any object."""
        self._run(f"DELETE FROM objects WHERE {MEMBERS}")

    def page(
        self,
        *,
        limit: int,
        order: str = "desc",
        after: str | None = None,
        before: str | None = None,
        where: Mapping[str, str | None] | None = None,
    ) -> Page:
        """Up to `limit` objects between the cursors, which have the values given in `where`."""
        ascending = order == "asc"
        lower, upper = after, before
        if not ascending:
            lower, upper = upper, lower
        conditions = ""
        values: list[Any] = []
        if lower:
            conditions += " AND seq > ?"
            values.append(self._position(lower))
        if upper:
            conditions += " AND seq < ?"
            values.append(self._position(upper))
        for key, value in (where or {}).items():
            if value:
                conditions += " AND json_extract(body, ?) = ?"
                values += [f"$.{key}", value]

        # The page that ends at `before` is read from that end.
        backwards = bool(before and not after)
        direction = "ASC" if ascending != backwards else "DESC"
        found = self._select(f"{conditions} ORDER BY seq {direction} LIMIT ?", *values, limit + 1)
        objects = found[:limit]
        if backwards:
            objects.reverse()
        return Page(objects, has_more=len(found) > limit)

    def _position(self, cursor: str) -> int:
        rows = self._run(f"SELECT seq FROM objects WHERE {MEMBERS} AND id = ?", cursor)
        if not rows:
            raise invalid(f"Unknown paging cursor {cursor}.")
        return int(rows[0][0])

    def _select(self, rest: str, *values: Any) -> list[Json]:
        rows = self._run(f"SELECT body FROM objects WHERE {LIVE} {rest}", *values)
        try:
            return [from_json(body) for (body,) in rows]
        except ValueError as error:
            raise self._database.damage() from error

    def _run(self, sql: str, *values: Any) -> list[Any]:
        return self._database.run(sql, *self._key, *values)
