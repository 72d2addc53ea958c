#!/usr/bin/env python3
"""Put the figures from `run.py --json FILE` into docs/performance.md, as tables and a chart."""

import argparse
import html
import json
import math
import pathlib
import statistics

import inputs
from goals import OURS, best_peer, goals, speedup

START, END = "<!-- results -->\n", "<!-- end of results -->\n"


def number(value):
    """Write three significant figures, with no exponent."""
    if value is None or not math.isfinite(value):
        return "-"
    return f"{value:.{max(2 - math.floor(math.log10(abs(value))), 0) if value else 0}f}"


def table(header, rows, text_columns=(0,)):
    """Write a Markdown table that is also easy to read as text."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows)]
    pads = [str.ljust if index in text_columns else str.rjust for index in range(len(header))]
    rule = ["-" * (width - 1) + ("-" if pad is str.ljust else ":") for width, pad in zip(widths, pads)]
    lines = [[pad(cell, width) for cell, width, pad in zip(row, widths, pads)] for row in [header, rule, *rows]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def times_table(times, libraries, with_fast_math=False):
    """Tabulate milliseconds for each workload, and the geometric means of each set."""
    rows, has_fast_math = [], any(case.endswith(":fast_math") for case in times) and with_fast_math

    def line(name):
        row = times[name]
        figures = [row[library] * 1e3 if library in row else None for library in libraries] + [ratio(row)]
        fast = {library: row[library] for library in row if library != OURS} | times.get(f"{name}:fast_math", {})
        return figures + [fast[OURS] * 1e3 if OURS in fast else None, ratio(fast)] * has_fast_math

    def ratio(row):
        return speedup(row) if OURS in row and best_peer(row) else None

    for title, group in [("first", inputs.FIRST), ("second", inputs.SECOND)]:
        lines = {f"`{name}`": line(name) for name in group if name in times}
        if columns := list(zip(*[each for label, each in lines.items() if label != "`call`"])):
            lines[f"mean, {title} set"] = [statistics.geometric_mean(each) if all(each) else None for each in columns]
        rows += [[label, *map(number, each)] for label, each in lines.items()]
    return table(
        ["Workload", *libraries, "best peer / ours", *["`fast_math`", "best peer / that"] * has_fast_math], rows
    )


def details_table(results):
    def ours(figure, case, scale=1):
        value = results[figure].get(case, {}).get(OURS)
        return None if value is None else value * scale

    def ratio(name, variant):
        times = ours("steady", f"{name}:{variant}"), ours("steady", name)
        return times[0] / times[1] if all(times) else None

    header = ["Workload", "warm first call, ms", "host calls", "memory, MB", "JAX's, MB", "tenfold / plain"]
    rows = [
        [
            f"`{name}`",
            number(ours("first", f"{name}:once", 1e3)),
            str(ours("host_calls", name)),
            *[f"{results['memory'][name].get(library, math.nan):.1f}".replace("nan", "-") for library in (OURS, "jax")],
            number(ratio(name, "tenfold")),
        ]
        for name in inputs.INPUTS
        if ours("steady", name)
    ]
    return table(header, rows)


def goals_table(results):
    def verdict(goal):
        return "yes" if goal.met else "no" if goal.complete else "-"

    rows = [
        [goal.title, f"{goal.relation} {goal.bound}", number(goal.value), verdict(goal), goal.detail]
        for goal in goals(results)
        if goal.value is not None
    ]
    return table(["Figure", "Goal", "Measured", "Met", "Note"], rows, text_columns=(0, 1, 3, 4))


def tables(results):
    """Write all of a run's figures as Markdown."""
    sections = {
        "Milliseconds a call": times_table(results["steady"], results["libraries"], with_fast_math=True),
        "Milliseconds for the first call": times_table(results["first"], results["libraries"]),
    }
    if OURS in results["libraries"]:
        sections |= {"Warm starts, memory and scaling": details_table(results), "Goals": goals_table(results)}
    if results["problems"]:
        sections["Failures"] = "\n".join(f"- {' '.join(problem.split())}" for problem in results["problems"])
    body = "".join(f"\n### {title}\n\n{text}\n" for title, text in sections.items())
    return f"Measured on: {results['machine']}.\n{body}"


def chart(results):
    """Draw the best peer's time over ours for each workload, as bars from 1 on a logarithmic axis, in SVG."""
    rows = {name: row for name in inputs.INPUTS if OURS in (row := results["steady"].get(name, {})) and best_peer(row)}
    doublings = {name: math.log2(speedup(row)) for name, row in rows.items()}
    low, high = math.floor(min([-1, *doublings.values()])), math.ceil(max([1, *doublings.values()]))
    bottom, shapes = 40 + 22 * len(rows), []

    def across(doubling):
        return round(110 + 480 * (doubling - low) / (high - low), 1)

    def label(x, y, anchor, text):
        shapes.append(f'<text x="{x}" y="{y}" text-anchor="{anchor}">{html.escape(text)}</text>')

    label(across(low), 22, "start", "The fastest peer's time over autograph's (further right is better)")
    for tick in range(low, high + 1):
        shapes.append(f'<path d="M{across(tick)} 36V{bottom}" stroke="{"#ddd" if tick else "#444"}"/>')
        label(across(tick), bottom + 16, "middle", f"{2.0**tick:g}")
    for index, (name, doubling) in enumerate(sorted(doublings.items(), key=lambda item: -item[1])):
        y, colour = 51 + 22 * index, "#2b6cb0" if doubling >= 0 else "#c05621"
        shapes.append(f'<path d="M{across(0)} {y}H{across(doubling)}" stroke="{colour}" stroke-width="15"/>')
        label(100, y + 4, "end", name)
        label(across(max(doubling, 0)) + 6, y + 4, "start", f"{number(2**doubling)} ({best_peer(rows[name])})")
    size = f'width="700" height="{bottom + 28}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=pathlib.Path)
    parser.add_argument("--page", type=pathlib.Path, default=pathlib.Path(__file__).parents[1] / "docs/performance.md")
    options = parser.parse_args()
    results, picture = json.loads(options.json.read_text()), options.page.with_suffix(".svg")
    before, _, rest = options.page.read_text(encoding="utf-8").partition(START)
    _, found, after = rest.partition(END)
    if not found:
        parser.error(f"{options.page} needs the lines {START.strip()} and {END.strip()}")
    picture.write_text(chart(results), encoding="utf-8")
    figure = f"![The fastest peer's time over ours, for each workload]({picture.name})"
    options.page.write_text(f"{before}{START}{figure}\n\n{tables(results)}{END}{after}", encoding="utf-8")


if __name__ == "__main__":
    main()
