"""Measure each target beside its baseline: `uv run python -m benchmarks.run [GROUP...]`."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from . import api, chat, commands, operating, people, replay, scale, serving, sync
from .harness import Bench, Row

GROUPS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "install": commands.install,
    "commands": commands.start_up,
    "requests": serving.requests,
    "cpu": serving.cpu,
    "crowd": serving.crowd,
    "lists": people.lists,
    "operating": operating.commands,
    "chat-cpu": chat.cpu,
    "chat-streams": chat.streams,
    "chat-page": chat.weight,
    "smoke": serving.smoke,
    "replay": replay.replay,
    "worker": serving.worker,
    "sync": sync.first_sync,
    "change": sync.one_change,
    "applies": sync.many_applies,
    "api": api.throughput,
    "scale": scale.growth,
}


def main(names: list[str]) -> bool:
    """Print a table. True if every target is met."""
    unknown = set(names) - GROUPS.keys()
    if unknown:
        sys.exit(f"Unknown group {min(unknown)}. The groups are {', '.join(GROUPS)}.")
    rows = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        bench = Bench(Path(scratch).resolve())
        print("| What | Ours | Baseline | Ratio | Target |\n|---|---|---|---|---|", flush=True)
        for name in names or GROUPS:
            for row in GROUPS[name](bench):
                print(row, flush=True)
                rows.append(row)
    return all(row.met for row in rows)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
