"""Draws the ratios in results of suite.py as an SVG bar chart.

python bench/chart.py build/bench/large.json build/bench/deep.json -o docs/performance.svg
"""

import argparse
import json
import math
from collections.abc import Iterable
from html import escape
from pathlib import Path

from results import Result

WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 760, 110, 130, 64, 14, 9
COLOURS = {"single": "#0072b2", "double": "#e69f00"}  # These stay apart with any colour blindness.
TITLE = "Times faster than the fastest peer (logarithmic scale)"


def _text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(content)}</text>'


def _bar(x: float, y: float, width: float, precision: str) -> str:
    return (
        f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{BAR - 1}" fill="{COLOURS[precision]}"/>'
    )


def _ticks(least: float, most: float) -> list[float]:
    """Values of 1, 2 and 5 times a power of ten that enclose the range."""
    powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
    steps = [digit * 10.0**power for power in powers for digit in (1, 2, 5)]
    first, last = max(s for s in steps if s <= least), min(s for s in steps if s >= most)
    return [step for step in steps if first <= step <= last]


def svg(groups: dict[str, list[Result]]) -> str:
    """Bars grow from a ratio of 1, so a loss points left. A failed case is shown as failed."""
    groups = {name: [r for r in results if r.unit == "x"] for name, results in groups.items()}
    values = [r.value for results in groups.values() for r in results if r.value]
    ticks = _ticks(min([1, *values]), max([2, *values]))

    def place(ratio: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * math.log(ratio / ticks[0]) / math.log(ticks[-1] / ticks[0])

    def rows(results: Iterable[Result], y: float) -> float:
        for r in results:
            left, right = sorted((place(1), place(r.value or 1)))
            label = f"{r.value:.1f}x {r.rival}" if r.value else "failed"
            body.extend([_bar(left, y, right - left, r.precision), _text(right + 5, y + 11, label)])
            y += BAR
        return y + GAP

    body: list[str] = []
    y = float(TOP)
    for name, results in groups.items():
        if results:
            body.append(_text(10, y + 11, name, 'font-weight="bold"'))
            y += BAR + 4
        for case in dict.fromkeys(r.case for r in results):
            body.append(_text(LEFT - 8, y + BAR + 4, case, 'text-anchor="end"'))
            y = rows((r for r in results if r.case == case), y)

    frame = [_text(10, 22, TITLE, 'font-size="15" font-weight="bold"')]
    for i, precision in enumerate(COLOURS):
        x = LEFT + 130 * i
        frame += [_bar(x, 36, BAR, precision), _text(x + BAR + 5, 47, f"{precision} precision")]
    for tick in ticks:
        colour = "#444" if tick == 1 else "#ddd"
        frame.append(f'<path d="M{place(tick):.1f} {TOP}V{y:.1f}" stroke="{colour}"/>')
        frame.append(_text(place(tick), y + 15, f"{tick:g}x", 'text-anchor="middle"'))
    height = round(y + 26)
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" font-family="sans-serif" font-size="12" fill="#222">'
    )
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([head, f"<title>{TITLE}</title>", background, *frame, *body, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    groups = {file.stem: [Result(**row) for row in json.loads(file.read_text())] for file in args.files}
    args.output.write_text(svg(groups))


if __name__ == "__main__":
    main()
