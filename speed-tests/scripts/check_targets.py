#!/usr/bin/env python3
"""Checks a speed test's CSV file against one set of the speed targets.

It prints the targets that are missed by over 5%, or that have no row. The status is 1 if there are
any, and 2 if a file cannot be used. docs/speed-tests.md describes the file of targets.
"""

import argparse
import itertools
import math
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from speed_results import Result, ResultsError, read_records, read_results

TOLERANCE = 1.05
KEY = ["device", "operation", "type", "shape", "variant", "layout", "implementation"]
COLUMNS = ["set", *KEY, "measure", "target", "baseline"]
ANY, EXEMPT = "*", "none"
THREADS = re.compile(r", (\d+) threads?\b")

Key = tuple[str, ...]  # a value for each of KEY

# The upper bound of each measure, from the target and either the row or its baseline.
ABSOLUTE: dict[str, Callable[[float, Result], float]] = {
    "us": lambda target, _: target,
    "tops": lambda target, row: row.median_us * row.gflops / 1e3 / target,
}
RELATIVE: dict[str, Callable[[float, float], float]] = {
    "times": lambda target, other: other * target,
    "speed-up": lambda target, other: other / target,
    "us-more": lambda target, other: other + target,
    "error-times": lambda target, other: other * target,
}
# The baselines other than another row. Each is a fraction of the row's own time.
BUILT_IN_BASELINES: dict[str, Callable[[Result], float]] = {
    "limit": lambda row: row.fraction_of_limit,
    "copy": lambda row: row.fraction_of_copy,
}


@dataclass(frozen=True)
class Target:
    line: int
    set: str
    choices: list[list[str]]  # for each of KEY
    measure: str
    value: float | None  # None exempts the rows
    baseline: str

    @property
    def is_general(self) -> bool:
        return self.choices[KEY.index("operation")] == [ANY]

    def baseline_key(self, key: Key) -> Key:
        changes = dict(change.split("=", 1) for change in self.baseline.split())
        return tuple(changes.get(column, value) for column, value in zip(KEY, key, strict=True))


def parse_target(line: int, cells: list[str]) -> Target:
    if not len(COLUMNS) - 1 <= len(cells) <= len(COLUMNS):
        raise ValueError(f"it has {len(cells)} fields, not {len(COLUMNS)}")
    name, *choices, measure, number, baseline = [*cells, ""][: len(COLUMNS)]
    if measure not in ABSOLUTE | RELATIVE:
        raise ValueError(f"measure is '{measure}', not one of: {' '.join(ABSOLUTE | RELATIVE)}")
    if number != EXEMPT and not (re.fullmatch(r"\d+(\.\d+)?", number) and float(number) > 0):
        raise ValueError(f"target is '{number}', not a number above 0")
    if (measure in RELATIVE) != bool(baseline):
        raise ValueError(f"the measure '{measure}' takes {'no' if baseline else 'a'} 'baseline'")
    if baseline not in BUILT_IN_BASELINES or measure == "error-times":
        for change in baseline.split():
            if not re.fullmatch(f"({'|'.join(KEY)})=.*", change):
                raise ValueError(f"baseline has '{change}', not a change such as type=float")
    value = None if number == EXEMPT else float(number)
    return Target(line, name, [cell.split() or [""] for cell in choices], measure, value, baseline)


def read_targets(path: Path, name: str) -> list[Target]:
    records = [record for record in read_records(path) if not record[1][0].startswith("#")]
    if not records or records[0][1] != COLUMNS:
        raise ResultsError(f"'{path}' has other columns. They must be:\n{','.join(COLUMNS)}")
    targets = []
    for line, cells in records[1:]:
        try:
            targets.append(parse_target(line, cells))
        except ValueError as error:
            raise ResultsError(f"'{path}', line {line}: {error}") from None
    if wanted := [target for target in targets if target.set == name]:
        return wanted
    names = " ".join(dict.fromkeys(target.set for target in targets))
    raise ResultsError(f"'{path}' has no set '{name}', only: {names}")


def read_rows(path: Path) -> dict[Key, Result]:
    """The warm rows. Targets compare rows, so each kind of device must be a single machine."""
    rows, machines = {}, dict[str, str]()
    for row in read_results(path):
        machine = THREADS.sub("", row.device_name)
        if (first := machines.setdefault(row.device, machine)) != machine:
            raise ResultsError(f"'{path}' has rows of both '{first}' and '{machine}'")
        threads = THREADS.search(row.device_name)
        device = f"{row.device}/{threads[1]}" if threads else row.device
        if row.cache == "warm":
            rows[(device, *(getattr(row, column) for column in KEY[1:]))] = row
    return rows


def describe(key: Key) -> str:
    return " ".join(value for value in key if value)


def judge(target: Target, value: float, key: Key, rows: dict[Key, Result]) -> tuple[str, str]:
    """The verdict on one row, and its explanation."""
    of_error = target.measure == "error-times"

    def measured(row: Result) -> float:
        return float(row.error or "nan") if of_error else row.median_us

    row = rows[key]
    if target.measure in ABSOLUTE:
        bound = ABSOLUTE[target.measure](value, row)
    elif target.baseline in BUILT_IN_BASELINES:
        bound = RELATIVE[target.measure](
            value, row.median_us * BUILT_IN_BASELINES[target.baseline](row)
        )
    elif (other := target.baseline_key(key)) in rows:
        bound = RELATIVE[target.measure](value, measured(rows[other]))
    else:
        return "no row", describe(other)
    unit = "" if of_error else " us"
    verdict = "met" if measured(row) <= TOLERANCE * bound < math.inf else "missed"
    return verdict, f"{describe(key)}: {measured(row):.5g}{unit}; the target is {bound:.5g}{unit}"


def verdicts(targets: list[Target], rows: dict[Key, Result]) -> Iterator[tuple[str, str, int]]:
    named = set[tuple[Key, str, str]]()
    for target in targets:
        for pattern in itertools.product(*target.choices):
            keys = [k for k in rows if all(p in (ANY, v) for p, v in zip(pattern, k, strict=True))]
            if target.is_general:
                keys = [k for k in keys if (k, target.measure, target.baseline) not in named]
                if target.baseline not in BUILT_IN_BASELINES:  # a peer may lack an operation
                    keys = [k for k in keys if target.baseline_key(k) in rows]
            named.update((key, target.measure, target.baseline) for key in keys)
            if target.value is None:
                continue
            if not keys:
                yield "no row", describe(pattern), target.line
            for key in keys:
                yield *judge(target, target.value, key, rows), target.line


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", help="a name in the first column of the targets")
    parser.add_argument("csv", type=Path, help="the results")
    parser.add_argument("--targets", type=Path, default=Path(__file__).with_name("targets.csv"))
    parser.add_argument("--all", action="store_true", help="also print the targets that are met")
    arguments = parser.parse_args()

    targets = read_targets(arguments.targets, arguments.set)
    counts = Counter[str]()
    for verdict, explanation, line in verdicts(targets, read_rows(arguments.csv)):
        counts[verdict] += 1
        if verdict != "met" or arguments.all:
            print(f"{verdict}: {explanation} ({arguments.targets.name}:{line})")
    print(f"{counts['met']} met, {counts['missed']} missed, {counts['no row']} with no row")
    return 1 if counts["missed"] or counts["no row"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ResultsError as error:
        print(f"check_targets.py: {error}", file=sys.stderr)
        sys.exit(2)
