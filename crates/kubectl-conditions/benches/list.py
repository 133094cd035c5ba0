#!/usr/bin/env python3
"""Measures `get --local -o jsonl` on one large `kind: List`, beside Python's `json.load` of the same file.

Prints ratios from one run, and exits 1 if a goal is missed. Needs GNU time, and 1 GB in the temporary folder.
"""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

SMALL, LARGE = 50_000, 500_000
LOAD = "import json, sys; json.load(open(sys.argv[1], encoding='utf-8'))"
RULES = [
    {"apiVersion": "bench.example/v1", "kind": f"Other{index}", "current": "status.conditions.exists(c, c.type == 'Up')"}
    for index in range(10)
]


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.cpu_seconds:6.3f} s CPU {self.peak_mib:7.1f} MiB"


def write_list(objects: list[str], count: int, path: Path) -> None:
    """Repeats the objects in turn. As in kubectl's output, `items` comes before `kind`."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"apiVersion":"v1","items":[')
        for index, text in enumerate(itertools.islice(itertools.cycle(objects), count)):
            file.write(f",{text}" if index else text)
        file.write('],"kind":"List","metadata":{}}\n')


def measure(command: list[str], scratch: Path, lines: int) -> Cost:
    """Runs the command once, and checks the number of lines that it prints."""
    # A process started from here would inherit this one's peak memory. One started by GNU time doesn't.
    time = shutil.which("gtime") or shutil.which("time") or sys.exit("GNU time is not installed")
    output, peak = scratch / "output", scratch / "peak"
    with output.open("wb") as file:
        process = subprocess.Popen([time, "-f", "%M", "-o", str(peak), *command], stdout=file)
        _, status, usage = os.wait4(process.pid, 0)
    with output.open("rb") as file:
        if status != 0 or sum(1 for _ in file) != lines:
            sys.exit(f"{command} failed, or did not print {lines} lines")
    return Cost(usage.ru_utime + usage.ru_stime, int(peak.read_text()) / 1024)


def typical(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(cost.cpu_seconds for cost in costs), max(cost.peak_mib for cost in costs))


def judge(goals: list[tuple[str, float, float]]) -> int:
    """Prints each goal's name, value and upper limit. Returns the exit code: 1 if a goal is missed."""
    for name, value, limit in goals:
        print(f"{name:25} {value:6.2f}  at most {limit:<5g} {'met' if value <= limit else 'MISSED'}")
    return int(any(value > limit for _, value, limit in goals))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path, help="JSON Lines, each with a Kubernetes object under `object`")
    parser.add_argument("--plugin", default="target/release/kubectl-conditions")
    parser.add_argument("--before", help="an earlier build of the plugin, to compare with")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    with args.labelled.open(encoding="utf-8") as file:
        objects = [json.dumps(json.loads(line)["object"], separators=(",", ":")) for line in file]

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        small, large = scratch / "small.json", scratch / "large.json"
        write_list(objects, SMALL, small)
        write_list(objects, LARGE, large)
        rules = scratch / "rules.json"
        rules.write_text(json.dumps(RULES), encoding="utf-8")
        get = ["get", "--local", "-o", "jsonl", "-f"]
        runs = [
            ([sys.executable, "-c", LOAD], small, 0),
            ([args.plugin, *get], small, SMALL),
            ([args.plugin, *get], large, LARGE),
            ([args.plugin, "--rules", str(rules), *get], small, SMALL),
            *([([args.before, *get], small, SMALL)] if args.before else []),
        ]
        # In turns, so that a change in the machine's load meets all alike.
        rounds = [
            [measure([*command, str(path)], scratch, lines) for command, path, lines in runs]
            for _ in range(args.rounds)
        ]
        python, plugin, plugin_large, with_rules, *before = (typical(list(costs)) for costs in zip(*rounds))
        small_mb, large_mb = (path.stat().st_size / 1e6 for path in (small, large))

    print(f"json.load {SMALL:7} objects {small_mb:4.0f} MB {python}")
    print(f"get       {SMALL:7} objects {small_mb:4.0f} MB {plugin}")
    print(f"get       {LARGE:7} objects {large_mb:4.0f} MB {plugin_large}")
    # From the third on they are 1 or 10, with a tenth for noise.
    goals = [
        ("CPU time, of json.load's", plugin.cpu_seconds / python.cpu_seconds, 0.25),
        ("peak MiB", plugin.peak_mib, 35.0),
        ("memory, large to small", plugin_large.peak_mib / plugin.peak_mib, 1.1),
        ("CPU time, large to small", plugin_large.cpu_seconds / plugin.cpu_seconds, 11.0),
        ("CPU time, rules to none", with_rules.cpu_seconds / plugin.cpu_seconds, 1.1),
        *(("CPU time, now to before", plugin.cpu_seconds / cost.cpu_seconds, 1.1) for cost in before),
    ]
    return judge(goals)


if __name__ == "__main__":
    sys.exit(main())
