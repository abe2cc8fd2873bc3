"""The CSV file that the speed tests write. docs/speed-tests.md describes its columns."""

import csv
import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

LIBRARY = "cumatrix"
MAX_FILE_BYTES = 64 << 20


class ResultsError(Exception):
    """A file that cannot be used. The message says why."""


@dataclass(frozen=True)
class Result:
    """One row. The fields are the columns, in order."""

    operation: str
    type: str
    shape: str
    variant: str
    layout: str
    cache: str
    implementation: str
    device: str
    device_name: str
    fits_in_cache: str
    error: str
    samples: int
    median_us: float
    stddev_us: float
    calls_per_second: float
    gflops: float
    gb_per_second: float
    copy_gb_per_second: float
    fraction_of_limit: float

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(int(size) for size in self.shape.split("x"))

    @property
    def fraction_of_copy(self) -> float:
        return self.gb_per_second / self.copy_gb_per_second

    @property
    def conditions(self) -> tuple[str, ...]:
        return (self.type, self.layout, self.cache, self.device, self.device_name)

    @property
    def problem(self) -> tuple[str, ...]:
        """What two rows share if their times can be compared."""
        return (self.operation, self.shape, self.variant, *self.conditions)


COLUMNS = [field.name for field in fields(Result)]


def _parse(cells: list[str]) -> Result:
    if len(cells) != len(COLUMNS):
        raise ValueError(f"it has {len(cells)} fields, not {len(COLUMNS)}")
    values: list[Any] = []
    for field, cell in zip(fields(Result), cells, strict=True):
        try:
            values.append(
                cell if field.type is str else int(cell) if field.type is int else float(cell)
            )
        except ValueError:
            raise ValueError(f"{field.name} is '{cell}', which is not a plain number") from None
    result = Result(*values)
    if not all(size.isdecimal() and int(size) > 0 for size in result.shape.split("x")):
        raise ValueError(f"shape is '{result.shape}', not sizes such as 64x128")
    if not 0 < result.median_us < math.inf:
        raise ValueError(f"median_us is {result.median_us}, which is not a time")
    try:
        float(result.error or 0)
    except ValueError:
        raise ValueError(f"error is '{result.error}', which is not a plain number") from None
    return result


def read_records(path: Path) -> list[tuple[int, list[str]]]:
    """The records that are not blank, with their line numbers, without trailing empty fields."""
    records = []
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ResultsError(f"'{path}' is larger than the limit of 64 MiB")
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file, skipinitialspace=True)
            for record in reader:
                cells = [cell.strip() for cell in record]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    records.append((reader.line_num, cells))
    except (OSError, csv.Error) as error:
        raise ResultsError(f"cannot read '{path}': {error}") from None
    except UnicodeDecodeError:
        raise ResultsError(f"'{path}' is not in UTF-8") from None
    return records


def read_results(path: Path) -> list[Result]:
    """The rows of a file. If two rows measure the same thing, the later one counts."""
    records = read_records(path)
    if not records or records[0][1] != COLUMNS:
        raise ResultsError(
            f"'{path}' has other columns. Its first line must be, with commas:\n{','.join(COLUMNS)}"
        )
    latest = {}
    for line, cells in records[1:]:
        try:
            result = _parse(cells)
        except ValueError as error:
            raise ResultsError(f"'{path}', line {line}: {error}") from None
        latest[result.problem, result.implementation] = result
    return list(latest.values())


def append_result(path: Path, result: Result) -> None:
    values = (getattr(result, column) for column in COLUMNS)
    ends_in_newline = path.read_bytes().endswith(b"\n")
    with path.open("a", encoding="utf-8", newline="") as file:
        file.write("" if ends_in_newline else "\n")
        csv.writer(file, lineterminator="\n").writerow(
            f"{x:.5g}" if isinstance(x, float) else x for x in values
        )
