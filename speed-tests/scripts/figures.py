"""The measurements in docs/figures, and how a table shows them."""

from collections.abc import Callable, Iterable
from pathlib import Path

from speed_results import LIBRARY, Result, ResultsError, read_records, read_results

Table = list[list[str]]  # the headings, and then the rows

OTHER_COLUMNS = ["group", "case", "quantity", "value", "unit", "machine", "method"]


def number(x: float) -> str:
    return f"{x:,.0f}" if x >= 19.95 else f"{x:.1f}"


def span(values: Iterable[float], show: Callable[[float], str] = number) -> str:
    ordered = sorted(values)
    return "-".join(dict.fromkeys(show(x) for x in ordered[:1] + ordered[-1:]))


def times(rows: list[Result]) -> str:
    return span(row.median_us for row in rows)


def limits(rows: list[Result]) -> str:
    return span(row.median_us * row.fraction_of_limit for row in rows)


def percentages(rows: list[Result]) -> str:
    return span((row.fraction_of_copy for row in rows), lambda x: f"{100 * x:.0f}") + "%"


def tera_operations(rows: list[Result]) -> str:
    return span(row.gflops / 1e3 for row in rows)


def largest_error(rows: list[Result]) -> str:
    error = max(float(row.error) for row in rows)
    return f"{error:.1e}".replace("e-0", "e-") if error else "0"


def spaced(shape: str) -> str:
    return shape.replace("x", " x ")


def peer_ratios(rows: list[Result], peer: str) -> list[tuple[Result, float]]:
    """The library's rows that the peer also has, each with the peer's time over the library's."""
    theirs = {row.problem: row.median_us for row in rows if row.implementation == peer}
    ours = (row for row in rows if row.implementation == LIBRARY and row.problem in theirs)
    return [(row, theirs[row.problem] / row.median_us) for row in ours]


def select(rows: list[Result], wanted: dict[str, str], *, optional: bool = False) -> list[Result]:
    """The rows with these column values. A value may list alternatives, separated by spaces."""
    found = [
        row
        for row in rows
        if all(getattr(row, column) in among.split(" ") for column, among in wanted.items())
    ]
    if not found and not optional:
        raise ResultsError(f"there is no row with {wanted}")
    return found


class Figures:
    def __init__(self, folder: Path) -> None:
        self.operations = read_results(folder / "h100-operations.csv")
        self.products = read_results(folder / "h100-gemm.csv")
        self.layers = read_results(folder / "h100-layers.csv")
        self.speech = read_results(folder / "h100-speech.csv")
        self.skinny = read_results(folder / "h100-skinny.csv")
        self.sweep = read_results(folder / "h100-softmax.csv")
        self.cpu_weights = read_results(folder / "cpu-weights.csv")
        self.cpu_attention = read_results(folder / "cpu-attention.csv")
        self.cpu_networks = read_results(folder / "cpu-networks.csv")
        self.others: dict[str, dict[str, dict[str, str]]] = {}
        path = folder / "other-runs.csv"
        records = read_records(path)
        if not records or records[0][1] != OTHER_COLUMNS:
            raise ResultsError(f"'{path}' must have the columns {','.join(OTHER_COLUMNS)}")
        for line, cells in records[1:]:
            if len(cells) != len(OTHER_COLUMNS) or not all(cells):
                raise ResultsError(f"'{path}', line {line}: it needs a value in every column")
            group, case, quantity, value = cells[:4]
            shown = f"{int(value):,}" if value.isdecimal() else value
            self.others.setdefault(group, {}).setdefault(case, {})[quantity] = shown

    def gpu(
        self, operation: str, shape: str, *, optional: bool = False, **columns: str
    ) -> list[Result]:
        wanted = {"type": "float", "implementation": LIBRARY, **columns}
        wanted |= {"operation": operation, "shape": shape}
        # The run of all the operations repeats some of these files' rows.
        found = select(self.layers + self.speech, wanted, optional=True)
        return found or select(self.operations + self.products, wanted, optional=optional)

    def cpu(self, threads: int = 1, **columns: str) -> list[Result]:
        rows = [row for row in self.cpu_weights if f", {threads} thread" in row.device_name]
        usual = {"operation": "AddMatWeights", "cache": "warm", "implementation": LIBRARY}
        return select(rows, usual | columns)

    def other(self, group: str, case: str, quantity: str) -> str:
        return self.others[group].get(case, {}).get(quantity, "")

    def group(self, name: str, heading: str) -> Table:
        cases = self.others[name]
        quantities = list(dict.fromkeys(q for values in cases.values() for q in values))
        rows = [[case, *(values.get(q, "") for q in quantities)] for case, values in cases.items()]
        return [[heading, *quantities], *rows]
