#!/usr/bin/env python3
"""Draws a speed test's CSV file as PREFIX-ratio and PREFIX-bandwidth, each in SVG and PNG.

Matrix products get PREFIX-rate too, their rate against their size. It also prints the geometric
mean and the worst point against each peer. One type, layout, cache state and device are drawn at a
time: those of the last cumatrix row that passes the filters.
"""

import argparse
import math
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from scripts.speed_results import LIBRARY, Result, ResultsError, read_results

FILTERS = ("type", "layout", "cache", "device")
PRODUCTS = ("AddMatMat", "AddMatMatEx", "AddMatWeights")
MAX_LEGEND_LINES = 20
PANEL_INCHES = (4.4, 3.3)

# For each peer: our row, and the peer's time over ours.
Ratios = dict[str, list[tuple[Result, float]]]


def literal(text: str) -> str:
    """Keeps matplotlib from reading text as a formula."""
    return text.replace("$", r"\$")


def select(results: list[Result], wanted: dict[str, str]) -> list[Result]:
    for row in reversed(results):
        if row.implementation == LIBRARY and all(getattr(row, k) == v for k, v in wanted.items()):
            return [other for other in results if other.conditions == row.conditions]
    raise ResultsError(f"there is no {LIBRARY} row to draw")


def ratios_to_peers(results: list[Result]) -> Ratios:
    ours = {row.problem: row for row in results if row.implementation == LIBRARY}
    ratios: Ratios = defaultdict(list)
    for row in results:
        if row.implementation != LIBRARY and row.problem in ours:
            ratios[row.implementation].append(
                (ours[row.problem], row.median_us / ours[row.problem].median_us)
            )
    return ratios


def print_summary(ratios: Ratios) -> None:
    for peer, points in ratios.items():
        mean = statistics.geometric_mean(ratio for _, ratio in points)
        row, worst = min(points, key=lambda point: point[1])
        where = f"{row.operation} {row.shape} {row.variant}".strip()
        print(
            f"{peer}: {mean:.2f} x our time over {len(points)} points; "
            f"worst {worst:.2f} x at {where}"
        )


def new_figure(title: str, rows: int, columns: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(
        (PANEL_INCHES[0] * max(columns, 2), PANEL_INCHES[1] * rows + 0.5), constrained_layout=True
    )
    figure.suptitle(literal(title))
    panels = [figure.add_subplot(rows, columns, place + 1) for place in range(rows * columns)]
    for panel in panels:
        panel.grid(alpha=0.25)
        panel.set_xscale("log", base=2)
    return figure, panels


def draw_ratio_panel(panel: Axes, points: list[tuple[Result, float]]) -> None:
    lines = defaultdict(list)
    for row, ratio in points:
        lines[row.sizes[1:], row.variant].append((row.sizes[0], ratio))
    for place, ((sizes, variant), line) in enumerate(sorted(lines.items())):
        label = " × ".join(["batch", *map(str, sizes)]) + f" {variant}"
        colour = mpl.colormaps["viridis"](0.9 * place / max(len(lines) - 1, 1))
        panel.plot(*zip(*sorted(line), strict=True), ".-", color=colour, label=literal(label))
    panel.axhline(1, color="crimson", linewidth=1)
    panel.set_yscale("log")
    panel.set_ylim(bottom=0.85 * min([1, *(ratio for _, ratio in points)]))
    panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{y:g}×"))
    panel.yaxis.set_minor_formatter(NullFormatter())
    panel.set_xlabel("batch")


def draw_ratios(title: str, operations: list[str], ratios: Ratios) -> Figure:
    figure, panels = new_figure(
        f"{title}\nAbove the red line, {LIBRARY} is faster", len(ratios), len(operations)
    )
    cells = ((peer, operation) for peer in ratios for operation in operations)
    for place, (panel, (peer, operation)) in enumerate(zip(panels, cells, strict=True)):
        points = [point for point in ratios[peer] if point[0].operation == operation]
        if not points:
            panel.set_axis_off()
            continue
        draw_ratio_panel(panel, points)
        panel.set_title(literal(operation))
        panel.set_ylabel(literal(f"{peer} time / ours"))
        if place < len(operations) and len(panel.lines) <= MAX_LEGEND_LINES:
            panel.legend(fontsize="x-small")
    return figure


def megabytes(row: Result) -> float:
    return row.gb_per_second * row.median_us / 1e3


def draw_bandwidths(title: str, operations: list[str], results: list[Result]) -> Figure:
    figure, panels = new_figure(
        f"{title}\nData that fits in the cache can beat the limit", 1, len(operations)
    )
    names = list(dict.fromkeys([LIBRARY, *(row.implementation for row in results)]))
    for panel, operation in zip(panels, operations, strict=True):
        rows = [row for row in results if row.operation == operation]
        for place, name in enumerate(names):
            own = [row for row in rows if row.implementation == name]
            if own:
                x, y = [megabytes(row) for row in own], [row.gb_per_second for row in own]
                panel.plot(
                    x,
                    y,
                    "ox+^vs"[place % 6],
                    color=f"C{place}",
                    markersize=4,
                    label=literal(name),
                    zorder=3 - place / 100,
                )
        limit = {
            megabytes(row): row.gb_per_second / row.fraction_of_limit
            for row in rows
            if row.implementation == LIBRARY
            and row.fraction_of_limit >= 0.01  # smaller fractions have too few digits
        }
        panel.plot(
            sorted(limit), [limit[x] for x in sorted(limit)], "k--", linewidth=1, label="limit"
        )
        panel.set(title=literal(operation), xlabel="MB read and written", ylabel="GB/s")
        panel.set_xscale("log")
        panel.set_ylim(bottom=0)
    panels[0].legend(fontsize="small")
    return figure


def draw_rates(title: str, products: list[Result]) -> Figure:
    kinds = list(dict.fromkeys((row.operation, row.variant) for row in products))
    columns = min(len(kinds), 2)
    figure, panels = new_figure(title, math.ceil(len(kinds) / columns), columns)
    names = list(dict.fromkeys([LIBRARY, *(row.implementation for row in products)]))
    for panel, kind in zip(panels, kinds, strict=False):
        rows = [row for row in products if (row.operation, row.variant) == kind]
        for place, name in enumerate(names):
            own = [row for row in rows if row.implementation == name]
            points = sorted((math.prod(r.sizes) ** (1 / 3), r.gflops / 1e3, r.sizes) for r in own)
            cubes = [point[:2] for point in points if len(set(point[2])) == 1]
            others = [point[:2] for point in points if len(set(point[2])) > 1]
            if cubes:
                panel.plot(*zip(*cubes, strict=True), ".-", color=f"C{place}", label=literal(name))
            if others:
                label = literal(f"{name}, other shapes")
                panel.plot(*zip(*others, strict=True), "x", color=f"C{place}", label=label)
        panel.set(title=literal(" ".join(kind)), xlabel="cube root of m n k", ylabel="TFLOPS")
        panel.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}"))
        panel.set_ylim(bottom=0)
    for panel in panels[len(kinds) :]:
        panel.set_axis_off()
    panels[0].legend(fontsize="small")
    return figure


def save(figure: Figure, stem: str) -> None:
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": LIBRARY}):
        figure.savefig(f"{stem}.svg", metadata={"Date": None})
    figure.savefig(f"{stem}.png", dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="the file to read")
    parser.add_argument("--prefix", help="where to write (default: the file's name without .csv)")
    parser.add_argument("--peers", help="the peers to draw, separated by commas (default: all)")
    for column in FILTERS:
        parser.add_argument(f"--{column}", help=f"draw rows with this in the {column} column")
    arguments = parser.parse_args()

    wanted = {column: value for column in FILTERS if (value := getattr(arguments, column))}
    results = select(read_results(arguments.csv), wanted)
    print_summary(ratios_to_peers(results))
    if arguments.peers is not None:
        names = {LIBRARY, *arguments.peers.split(",")}
        if absent := names - {row.implementation for row in results}:
            raise ResultsError(f"there are no rows for: {', '.join(sorted(absent))}")
        results = [row for row in results if row.implementation in names]

    first = results[0]
    title = f"{first.device_name}: {first.type}, {first.layout} rows, {first.cache} cache"
    operations = list(dict.fromkeys(row.operation for row in results))
    prefix = arguments.prefix or arguments.csv.with_suffix("")
    save(draw_bandwidths(title, operations, results), f"{prefix}-bandwidth")
    if products := [row for row in results if row.operation in PRODUCTS]:
        save(draw_rates(title, products), f"{prefix}-rate")
    if ratios := ratios_to_peers(results):
        save(draw_ratios(title, operations, ratios), f"{prefix}-ratio")
    else:
        print("There are no peers' rows, so no ratios are drawn.")


if __name__ == "__main__":
    try:
        main()
    except (ResultsError, OSError) as error:
        sys.exit(f"plot_speed.py: {error}")
