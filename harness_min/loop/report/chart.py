"""Speed-up by experiment, as SVG. It holds numbers and outcome codes, and no one's words."""

import math
from collections.abc import Sequence
from html import escape

from harness_min.loop.store.experiment import Experiment

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 880, 300, 52, 14, 236


def speedups(experiments: Sequence[Experiment]) -> str:
    """Return the chart, or "" if nothing was timed."""
    sides = {e.number: e.verdict.side("candidate") for e in experiments if e.verdict is not None}
    timed = {number: side for number, side in sides.items() if side}
    if not timed:
        return ""
    highest = max(1.0, *(side.speedup_interval[1] for side in timed.values())) * 1.05
    unit = 10 ** math.floor(math.log10(highest / 6))
    step = next(unit * k for k in (1, 2, 5, 10) if highest / (unit * k) <= 6)
    ticks = math.ceil(highest / step)
    pitch = (_WIDTH - _LEFT) / len(experiments)

    def y(speedup: float) -> str:
        return f"{_BOTTOM - (_BOTTOM - _TOP) * speedup / (ticks * step):.1f}"

    parts = []
    for value in (tick * step for tick in range(ticks + 1)):
        parts.append(f'<path class="grid" d="M{_LEFT} {y(value)}H{_WIDTH}"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{y(value)}" dy="4" class="end">{value:g}x</text>')
    parts.append(f'<path class="reference" d="M{_LEFT} {y(1)}H{_WIDTH}"/>')
    stairs, marks = "", []
    for index, e in enumerate(experiments):
        x, side = f"{_LEFT + pitch * (index + 0.5):.1f}", timed.get(e.number)
        if side and e.promoted:
            stairs += f"H{x}V{y(side.speedup)}" if stairs else f"M{x} {y(side.speedup)}"
        mark = f'<text x="{x}" y="{_BOTTOM - 6}" class="cross">×</text>'
        if side:
            low, high = side.speedup_interval
            mark = f'<path d="M{x} {y(low)}V{y(high)}"/>'
            mark += f'<circle cx="{x}" cy="{y(side.speedup)}" r="5"/>'
        title = escape(f"{e.number}: {e.outcome}" + (f", {side.speedup:.2f}x" if side else ""))
        kind = "kept" if e.promoted else "refused"
        marks.append(f'<a href="#e{e.number}" class="{kind}"><title>{title}</title>{mark}</a>')
        if index % math.ceil(28 / pitch) == 0:
            parts.append(f'<text x="{x}" y="{_BOTTOM + 20}">{e.number}</text>')
    if stairs:
        parts.append(f'<path class="best" d="{stairs}H{_WIDTH}"/>')
    parts.append(f'<text x="{(_WIDTH + _LEFT) / 2}" y="{_BOTTOM + 46}">Experiment</text>')
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Speed-up by experiment">'
        f"{''.join(parts + marks)}</svg>"
    )
