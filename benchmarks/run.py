"""Measure each speed target beside its baseline, in one run: `uv run python -m benchmarks.run [GROUP...]`."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from . import api, commands, scale
from .harness import Bench, Row

GROUPS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "install": commands.install,
    "commands": commands.start_up,
    "sync": scale.first_sync,
    "api": api.throughput,
    "scale": scale.growth,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - GROUPS.keys():
        sys.exit(f"Unknown group {min(unknown)}. The groups are {', '.join(GROUPS)}.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        bench, missed = Bench(Path(scratch)), 0
        print("| What | Ours | Baseline | Ratio | Target |\n|---|---|---|---|---|", flush=True)
        for name in sys.argv[1:] or GROUPS:
            for row in GROUPS[name](bench):
                print(row, flush=True)
                missed += not row.met
    sys.exit(bool(missed))
