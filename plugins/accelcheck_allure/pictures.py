"""A result's pictures, as SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

from accelcheck import Result
from accelcheck.plugin import printable

_WIDTH, _RIGHT, _TOP = 760, 130, 34
_MOST_BARS = 100
_MAP_COLUMNS, _MAP_ROWS = 128, 100
_GREY, _BLUE, _ORANGE, _RED = "#b8c0cc", "#2f6fde", "#f0a030", "#d83a3a"


def drawn(result: Result) -> Iterator[tuple[str, str]]:
    nodes, fifos = result.details.get("nodes", ()), result.details.get("fifos", ())
    if wrong := result.details.get("mismatches"):
        frames = int(result.metrics.get("frames", 0))
        yield "Wrong outputs by frame and element", _map(wrong, frames, result.details.get("output_elements", 0))
    if series := _present(nodes, {"estimated_cycles": _GREY, "measured_cycles": _BLUE}):
        yield "Cycles a frame by layer", _bars(nodes, series)
    if series := _present(nodes, {"busy": _BLUE, "starved": _GREY, "blocked": _ORANGE}):
        yield "Busy, starved and blocked time by node", _bars(nodes, series, shares=True)
    if series := _present(fifos, {"depth": _GREY, "peak": _BLUE}):
        yield "FIFO depth and peak", _bars(fifos, series)


def _present(rows: Sequence[Mapping[str, Any]], series: Mapping[str, str]) -> dict[str, str]:
    return {key: colour for key, colour in series.items() if any(row.get(key) for row in rows)}


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(printable(text))}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def _svg(height: float, parts: Sequence[str]) -> str:
    size = f'width="{_WIDTH}" height="{height:.0f}" viewBox="0 0 {_WIDTH} {height:.0f}"'
    style = 'font-family="sans-serif" font-size="12" fill="#222"'
    body = "\n".join([_box(0, 0, _WIDTH, height, "#fff"), *parts])
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>\n{body}\n</svg>\n'


def _short(name: str) -> str:
    return name if len(name) <= 36 else f"{name[:12]}…{name[-23:]}"


def _bars(rows: Sequence[Mapping[str, Any]], series: Mapping[str, str], shares: bool = False) -> str:
    """A row for each name. Counts lie one above the other, and shares end to end."""
    values = [[row.get(key) or 0 for key in series] for row in rows]
    shown = sorted(sorted(range(len(rows)), key=lambda index: -max(values[index]))[:_MOST_BARS])
    names = {index: _short(printable(str(rows[index]["name"]))) for index in shown}
    left = 20 + 7 * max(map(len, names.values()))
    scale = (_WIDTH - left - _RIGHT) / (1 if shares else max(map(max, values)))
    parts = []
    for place, (key, colour) in enumerate(series.items()):
        parts += [_box(left + 110 * place, 10, 11, 11, colour), _text(left + 110 * place + 16, 20, key.split("_")[0])]
    y = _TOP
    for index in shown:
        parts.append(_text(left - 8, y + 12, names[index], "end"))
        x, thickness = float(left), 16 / len(series)
        for place, (value, colour) in enumerate(zip(values[index], series.values(), strict=True)):
            width = value * scale
            parts.append(
                _box(x, y, width, 16, colour) if shares else _box(x, y + place * thickness, width, thickness, colour)
            )
            x += width if shares else 0
        numbers = " / ".join(f"{value:.0%}" if shares else f"{value:,.0f}" for value in values[index])
        parts.append(_text(left + (1 if shares else max(values[index])) * scale + 6, y + 12, numbers))
        y += 22
    if len(shown) < len(rows):
        parts.append(_text(left, (y := y + 14), f"The largest {len(shown)} of {len(rows)}."))
    return _svg(y + 8, parts)


def _map(wrong: Sequence[Sequence[int]], frames: int, elements: int) -> str:
    """Frames run across and output elements down. On a large run, a cell stands for several of each."""
    frames = max(frames, 1 + max(frame for frame, _ in wrong))
    elements = max(elements, 1 + max(element for _, element in wrong))
    columns, rows = min(frames, _MAP_COLUMNS), min(elements, _MAP_ROWS)
    left, width, height = 110, _WIDTH - 130, min(14 * rows, 300)
    parts = [
        _text(left, 20, f"Red: the {len(wrong):,} wrong values on record"),
        _box(left, _TOP, width, height, "#eef1f5"),
    ]
    cells = {(frame * columns // frames, element * rows // elements) for frame, element in wrong}
    across, down = width / columns, height / rows
    parts += [_box(left + x * across, _TOP + y * down, math.ceil(across), down, _RED) for x, y in sorted(cells)]
    parts.append(_text(left - 8, _TOP + 11, "element 0", "end"))
    if rows > 1:
        parts.append(_text(left - 8, _TOP + height - 3, f"element {elements - 1:,}", "end"))
    foot = _TOP + height + 16
    parts += [_text(left, foot, "frame 0"), _text(left + width, foot, f"frame {frames - 1:,}", "end")]
    return _svg(foot + 10, parts)
