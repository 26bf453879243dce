"""A dot plot of a report: a line for each row that has a peer, on a logarithmic axis of time."""

import math
from html import escape
from typing import Any

# Colours that stay apart for colour-blind readers.
COLOURS = {
    "floor": "#8a8a8a",
    "logitmus": "#0072b2",
    "torch": "#e69f00",
    "transformers": "#d55e00",
    "xgrammar": "#009e73",
    "llguidance": "#cc79a7",
}
WIDTH, LEFT, RIGHT, TOP, LINE = 900, 190, 740, 84, 21


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" {style}>{escape(text)}</text>'


def _line(left: float, top: float, right: float, bottom: float, colour: str) -> str:
    return f'<path d="M{left:.0f} {top:.0f}L{right:.0f} {bottom:.0f}" stroke="{colour}"/>'


def _mark(who: str, x: float, y: float) -> str:
    if who == "floor":
        return f'<rect x="{x - 1.5:.1f}" y="{y - 7}" width="3" height="14" fill="{COLOURS[who]}"/>'
    return f'<circle cx="{x:.1f}" cy="{y}" r="5" fill="{COLOURS[who]}" stroke="white"/>'


def _times(row: dict[str, Any]) -> dict[str, float]:
    peers = {who: peer["median_us"] for who, peer in row["peers"].items() if who in COLOURS}
    return {"floor": row["floor_us"], **peers, "logitmus": row["median_us"]}


def svg(report: dict[str, Any]) -> str:
    steps = [row for row in report["results"] if "mask_p99_us" not in row] or report["results"]
    with_peers = [row for row in steps if row["peers"]] or steps
    rows = {row["name"]: _times(row) for row in with_peers}
    decades = [math.log10(time) for times in rows.values() for time in times.values()]
    low, high = math.floor(min(decades)), math.floor(max(decades)) + 1

    def across(micros: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(micros) - low) / (high - low)

    marks, down, family = [], TOP - LINE, None
    for name, times in rows.items():
        down += LINE + (10 if family != name.split("/")[0] else 0)
        family = name.split("/")[0]
        marks.append(_text(LEFT - 14, down, name, 'text-anchor="end"'))
        marks.append(_line(across(min(times.values())), down, across(max(times.values())), down, "#bbb"))
        marks += [_mark(who, across(time), down) for who, time in times.items()]
        peer = next((who for who in ["transformers", "xgrammar", "torch"] if who in times), None)
        if peer:
            marks.append(_text(RIGHT + 16, down, f"{times[peer] / times['logitmus']:.1f} × {peer}"))

    title = "Median time of a beam step or a traversal; {machine}; {instruction_set}; threads: {threads}"
    frame = [_text(16, 22, title.format(**report), 'font-weight="bold"')]
    for index, who in enumerate(COLOURS):
        frame += [_mark(who, LEFT + 110 * index, 54), _text(LEFT + 110 * index + 11, 54, who)]
    for decade in range(low, high + 1):
        place, unit = across(10**decade), min(max(decade, 0) // 3, 2)
        label = f"{10 ** (decade - 3 * unit):g} {['µs', 'ms', 's'][unit]}"
        frame += [
            _line(place, TOP - 6, place, down + 14, "#e4e4e4"),
            _text(place, down + 28, label, 'text-anchor="middle"'),
        ]
    height = down + 48
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" '
        'font-family="sans-serif" font-size="13" fill="#222">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *frame, *marks, "</svg>\n"])
