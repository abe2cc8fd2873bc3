#!/usr/bin/env python3
"""Rewrites the tables of figures in README.md and docs/ from the CSV files in docs/figures.

A page asks for one with the line `<!-- table: NAME -->`, and the table follows directly. A last
column headed "Why" is prose: it is edited in the page, and kept.
"""

import argparse
import difflib
import re
import sys
from pathlib import Path

from doc_tables import WHY, make_tables
from figures import Figures, Table
from speed_results import ResultsError

MARKED_TABLE = re.compile(r"^<!-- table: (\S+) -->\n((?:\|.*\n)*)", re.MULTILINE)


def markdown(table: Table, old_text: str) -> str:
    headings, *rows = table
    if headings[-1] == WHY:
        old_rows = (line.strip("|").split("|") for line in old_text.splitlines())
        reasons = {cells[0].strip(): cells[-1].strip() for cells in old_rows}
        rows = [[*row[:-1], reasons.get(row[0], "")] for row in rows]
    first, *rest = (f"| {' | '.join(row)} |\n".replace("|  ", "| ") for row in [headings, *rows])
    return first + "|---" * len(headings) + "|\n" + "".join(rest)


def rewritten(page: Path, text: str, unplaced: dict[str, Table]) -> str:
    def replace(match: re.Match[str]) -> str:
        if match[1] not in unplaced:
            raise ResultsError(f"'{page}': the table '{match[1]}' is unknown, or appears twice")
        return f"<!-- table: {match[1]} -->\n{markdown(unplaced.pop(match[1]), match[2])}"

    return MARKED_TABLE.sub(replace, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only print what would change")
    parser.add_argument("--source", type=Path, default=Path(__file__).resolve().parents[2])
    arguments = parser.parse_args()

    unplaced = make_tables(Figures(arguments.source / "docs" / "figures"))
    pages = [arguments.source / "README.md", *sorted(arguments.source.glob("docs/*.md"))]
    old = {page: page.read_text(encoding="utf-8") for page in pages}
    new = {page: rewritten(page, old[page], unplaced) for page in pages}
    if unplaced:
        raise ResultsError(f"no page has the tables: {' '.join(unplaced)}")
    stale = [page for page in pages if new[page] != old[page]]
    for page in stale:
        if arguments.check:
            lines = old[page].splitlines(keepends=True), new[page].splitlines(keepends=True)
            sys.stdout.writelines(difflib.unified_diff(*lines, str(page), str(page), n=0))
        else:
            page.write_text(new[page], encoding="utf-8")
    if stale and arguments.check:
        raise ResultsError("tables differ from the CSV files; run this without --check")


if __name__ == "__main__":
    try:
        main()
    except (ResultsError, OSError) as error:
        sys.exit(f"make_tables.py: {error}")
