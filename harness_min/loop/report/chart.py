"""Speed-up by experiment, as SVG. It holds numbers, and no one's words."""

import io
from collections.abc import Sequence
from typing import Any

from harness_min.loop.store.experiment import Experiment

# Drawn in these colours, which the page's own then replace, so that dark mode works.
_COLOURS = {"dim": "#5d6873", "line": "#d8dde2", "good": "#1b7f3b", "bad": "#c62828"}


def speedups(experiments: Sequence[Experiment]) -> str:
    """Draw what was timed here or, if nothing was, what a replay recorded. "" if neither."""
    timed = {e.number: s for e in experiments if e.verdict and (s := e.verdict.side("candidate"))}
    recorded = {e.number: e.recorded for e in experiments if e.recorded and not timed}
    if not timed and not recorded:
        return ""
    from matplotlib import rc_context, ticker
    from matplotlib.figure import Figure

    dim, line, good, bad = _COLOURS.values()
    style: Any = dict.fromkeys(
        ("axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), dim
    )
    with rc_context({**style, "font.size": 11, "svg.fonttype": "none", "svg.hashsalt": "report"}):
        figure = Figure(figsize=(5.2, 2.8), layout="constrained")  # still legible on a phone
        axes = figure.subplots()
        axes.axhline(1, color=dim, linestyle="--", linewidth=1)
        for e in experiments:
            mark: Any = {"url": f"#e{e.number}", "gid": f"point{e.number}", "clip_on": False}
            if side := timed.get(e.number):
                colour, fill = (good, "full") if e.promoted else (dim, "none")
                axes.vlines(e.number, *side.speedup_interval, color=colour)
                axes.plot(e.number, side.speedup, "o", color=colour, fillstyle=fill, **mark)
            elif then := recorded.get(e.number):
                axes.plot(e.number, then.speedup, "D", color=dim, fillstyle="none", **mark)
            else:
                failed = e.verdict is not None and e.verdict.status == "fail"
                axes.plot(e.number, 0, "x", color=bad if failed else dim, **mark)
        last = experiments[-1].number + 0.5
        if best := [(e.number, timed[e.number]) for e in experiments if e.promoted and e.ms]:
            edges = [*(number for number, _ in best), last]
            axes.stairs([side.speedup for _, side in best], edges, baseline=None, color=good)
        axes.set(xlim=(0.5, last), ylim=(0, axes.get_ylim()[1] * 1.05), xlabel="Experiment")
        axes.set_ylabel("Speed-up" if timed else "Recorded speed-up")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter("{x:g}x")
        axes.grid(axis="y", color=line)
        axes.spines[["top", "right"]].set_visible(False)
        blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(drawing := io.StringIO(), format="svg", transparent=True, metadata=blank)
    svg = drawing.getvalue().partition("<svg")[2].replace(' target="_blank"', "")
    for name, colour in _COLOURS.items():
        svg = svg.replace(colour, f"var(--{name})")
    return f'<svg role="img" aria-label="Speed-up by experiment"{svg}'
