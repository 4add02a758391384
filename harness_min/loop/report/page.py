"""The HTML report: one file, with no scripts, remade from the record after every experiment."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from harness_min import atomic
from harness_min.loop import text
from harness_min.loop.agents.replay import LABEL
from harness_min.loop.report import chart
from harness_min.loop.store import layout, records
from harness_min.loop.store.experiment import Experiment
from harness_min.loop.store.layout import Folder
from harness_min.loop.store.workspace import Workspace

_LEGEND = (
    "Speed-up over the reference (dashed), with 95% intervals. A filled point was promoted, a "
    "hollow one was not, and a cross was never timed."
)


def report(folder: Folder = ".") -> Path:
    """Write experiments/report.html, and return its path. It works while a loop is running."""
    return write(Workspace(folder))


def write(workspace: Workspace) -> Path:
    file, experiments = workspace.root / layout.REPORT, workspace.experiments
    notes = [workspace.standing()]
    replays = dict.fromkeys(e.agent for e in experiments if e.agent.startswith(LABEL))
    notes += [f"This includes a {name}. No model ran; the verdicts are new." for name in replays]
    notes += [f"The last run has ended. {run['message']}" for run in workspace.runs[-1:]]
    figure = chart.speedups(experiments)
    page = text.template(
        "report.html",
        problem=_safe(workspace.settings.problem),
        notes="".join(f"<p>{_safe(note)}</p>" for note in notes),
        chart=(
            f"<figure>{figure}<figcaption>{_LEGEND}</figcaption></figure>"
            if figure
            else "<p>Nothing was timed, so there is no chart.</p>"
        ),
        head=_cells("th", (records.COLUMNS[0], "Round", *records.COLUMNS[1:])),
        rows="\n".join(map(_row, experiments)),
        experiments="\n".join(_section(workspace, e) for e in experiments),
    )
    atomic.write(file, page.encode())
    return file


def _safe(content: str | bytes) -> str:
    return escape(text.clean(content))


def _cells(tag: str, cells: Iterable[str]) -> str:
    return "".join(f"<{tag}>{_safe(cell)}</{tag}>" for cell in cells)


def _kind(e: Experiment) -> str:
    return "kept" if e.promoted else "passed" if e.verdict and e.outcome != "tampered" else "wrong"


def _row(e: Experiment) -> str:
    link = f'<td><a href="#e{e.number}">{e.number}</a></td>'
    cells = _cells("td", (str(e.round or "-"), *records.cells(e)[1:]))
    return f'<tr class="{_kind(e)}">{link}{cells}</tr>'


def _section(workspace: Workspace, e: Experiment) -> str:
    def file(name: str) -> bytes:
        return workspace.files.get(layout.experiment(e.number, name), b"")

    facts = "".join(f"<dt>{name}</dt><dd>{_safe(value)}</dd>" for name, value in records.facts(e))
    folded = {
        "The reviewer's notes": _safe(e.review.notes if e.review else ""),
        "Diff from the best so far": "".join(map(_diff_line, file("change.diff").splitlines())),
        "The judge's log": _safe(file("bench.log")) if e.verdict is not None else "",
        "Profile": _safe(file("profile.txt")) if e.ms else "",
        "The agent's output": _safe(file("agent.log")[-20_000:]),
    }
    details = "".join(
        f"<details><summary>{title}</summary><pre>{body}</pre></details>"
        for title, body in folded.items()
        if body
    )
    return (
        f'<section id="e{e.number}" class="{_kind(e)}"><h3>{e.number}. {_safe(records.outcome(e))}'
        f'</h3><p class="reason">{_safe(e.reason)}</p><dl>{facts}</dl>{details}</section>'
    )


def _diff_line(line: bytes) -> str:
    tag = {b"+": "ins", b"-": "del"}.get(line[:1], "span")
    return f"<{tag}>{_safe(line)}\n</{tag}>"
