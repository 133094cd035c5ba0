#!/usr/bin/env python3
"""Measures `why -A --local` on a dump of linked objects, beside Python's `json.load` of the same file.

Prints ratios from one run, and exits 1 if a goal is missed. Needs GNU time, and 1 GB in the temporary folder.
"""

import argparse
import itertools
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
from list import LARGE, LOAD, SMALL, judge, measure, typical  # noqa: E402

CASES = Path(__file__).parents[1] / "tests/plugin/causes.jsonl"

Object = dict[str, Any]


def copies(keeps_events: bool) -> Iterator[tuple[list[str], str | None]]:
    """The labelled namespaces, again and again under new names, each with its id if it has a cause.

    Those whose cause is outside the namespace are left out, so that each copy is broken by itself.
    """
    cases = [json.loads(line) for line in CASES.read_text(encoding="utf-8").splitlines()]
    cases = [case for case in cases if not any(word in case["id"] for word in ("storage-class", "claim-chain"))]
    for number, case in enumerate(itertools.cycle(cases)):
        objects: list[Object] = [it for it in case["objects"] if keeps_events or it["kind"] != "Event"]
        namespace = next(it["metadata"]["name"] for it in objects if it["kind"] == "Namespace")
        texts = (json.dumps(it, separators=(",", ":")) for it in objects)
        renamed = [text.replace(namespace, f"{namespace}{number}").replace("worker-", f"worker{number}-") for text in texts]
        yield renamed, case["id"] if case["cause"] else None


def write_dump(count: int, keeps_events: bool, path: Path) -> int:
    """Writes whole namespaces until there are `count` objects. Returns the number of causes: copies are one."""
    written = 0
    broken: set[str | None] = set()
    with path.open("w", encoding="utf-8") as file:
        file.write('{"apiVersion":"v1","items":[')
        for objects, case in copies(keeps_events):
            if written >= count:
                break
            file.write(("," if written else "") + ",".join(objects))
            written += len(objects)
            broken.add(case)
        file.write('],"kind":"List","metadata":{}}\n')
    return len(broken - {None})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plugin", default="target/release/kubectl-conditions")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-events", action="store_true", help="leave out the events, which cost `why` the least")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        small, large = scratch / "small.json", scratch / "large.json"
        why = [args.plugin, "why", "-A", "--local", "-o", "jsonl", "-f"]
        runs = [
            ([sys.executable, "-c", LOAD], small, 0),
            (why, small, write_dump(SMALL, not args.no_events, small)),
            (why, large, write_dump(LARGE, not args.no_events, large)),
        ]
        # In turns, so that a change in the machine's load meets all three alike.
        rounds = [
            [measure([*command, str(path)], scratch, lines) for command, path, lines in runs]
            for _ in range(args.rounds)
        ]
        python, plugin, plugin_large = (typical([*costs]) for costs in zip(*rounds))
        small_mb, large_mb = (path.stat().st_size / 1e6 for path in (small, large))

    print(f"json.load {SMALL:7} objects {small_mb:4.0f} MB {python}")
    print(f"why       {SMALL:7} objects {small_mb:4.0f} MB {plugin}")
    print(f"why       {LARGE:7} objects {large_mb:4.0f} MB {plugin_large}")
    # The last is 10, with a tenth for noise.
    goals = [
        ("CPU time, of json.load's", plugin.cpu_seconds / python.cpu_seconds, 1.0),
        ("memory, of json.load's", plugin.peak_mib / python.peak_mib, 0.5),
        ("CPU time, large to small", plugin_large.cpu_seconds / plugin.cpu_seconds, 11.0),
    ]
    return judge(goals)


if __name__ == "__main__":
    sys.exit(main())
