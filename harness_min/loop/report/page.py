"""The HTML report: one file, with no scripts, remade from the record after every experiment."""

from html import escape
from pathlib import Path

from harness_min import atomic, tables
from harness_min.loop import text
from harness_min.loop.agents.replay import LABEL
from harness_min.loop.report import chart
from harness_min.loop.store import entries, layout
from harness_min.loop.store.experiment import OUTCOMES, Experiment
from harness_min.loop.store.layout import Folder
from harness_min.loop.store.workspace import Workspace

_LEGEND = (
    "Speed-up over the reference (dashed), with 95% intervals. A filled point was promoted, a "
    "hollow one was not, and a cross was never timed."
)
_RECORDED = (
    "Recorded, not measured here: each candidate's speed-up over the reference (dashed) when it "
    "was first judged, on {}. A cross has no timing."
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
    notes += entries.spent(experiments).splitlines()
    outcomes = {e.outcome: e for e in experiments}
    page = text.template(
        "report.html",
        problem=_safe(workspace.settings.problem),
        notes="".join(f"<p>{_safe(note)}</p>" for note in notes),
        chart=_figure(experiments),
        table=_table(experiments) if experiments else "",
        legend="".join(
            f"<dt>{_painted(e, outcome)}</dt><dd>{_safe(OUTCOMES[outcome])}</dd>"
            for outcome, e in outcomes.items()
        ),
        experiments="\n".join(_section(workspace, e) for e in experiments),
    )
    atomic.write(file, workspace.mask(page))
    return file


def _figure(experiments: list[Experiment]) -> str:
    if not (figure := chart.speedups(experiments)):
        return "<p>Nothing was timed, so there is no chart.</p>"
    gpus = ", ".join(dict.fromkeys(e.recorded.device for e in experiments if e.recorded))
    caption = _LEGEND if any(e.ms for e in experiments) else _RECORDED.format(gpus)
    return f"<figure>{figure}<figcaption>{_safe(caption)}</figcaption></figure>"


def _safe(content: str | bytes) -> str:
    return escape(text.clean(content))


def _kind(e: Experiment) -> str:
    """Right kernels are green, refused ones red, and what was never decided is neither."""
    if e.outcome in ("failed", "repeat", "tampered", "vetoed"):
        return "wrong"
    return "kept" if e.promoted else "right" if e.verdict else "open"


def _painted(e: Experiment, words: str) -> str:
    return f'<span class="{_kind(e)}">{_safe(words)}</span>'


def _table(experiments: list[Experiment]) -> str:
    """Each figure carries its column's name, which a narrow screen shows in place of the header."""
    head, *body = entries.table(experiments)
    rows = [list(map(_safe, head))]
    for e, (number, outcome, *figures, idea) in zip(experiments, body, strict=True):
        named = [
            f"<small>{name} </small>{_safe(figure)}" if figure != "-" else ""
            for name, figure in zip(head[2:-1], figures, strict=True)
        ]
        rows.append(
            [f'<a href="#e{number}">{number}</a>', _painted(e, outcome), *named, _safe(idea)]
        )
    return tables.html(rows, markup=True)


def _section(workspace: Workspace, e: Experiment) -> str:
    def file(name: str) -> bytes:
        return workspace.files.get(layout.experiment(e.number, name), b"")

    facts = "".join(f"<dt>{name}</dt><dd>{_safe(value)}</dd>" for name, value in entries.facts(e))
    folded = {
        "The reviewer's notes": _safe(e.review.notes if e.review else ""),
        "Diff from the best so far": "".join(map(_diff_line, file("change.diff").splitlines())),
        "The judge's log": _safe(str(e.verdict)) if e.verdict is not None else "",
        "Profile": _safe(file("profile.txt")) if e.ms else "",
        "The agent's output": _safe(file("agent.log")[-20_000:]),
    }
    details = "".join(
        f"<details><summary>{title}</summary><pre>{body}</pre></details>"
        for title, body in folded.items()
        if body
    )
    return (
        f'<section id="e{e.number}" class="{_kind(e)}"><h3>{e.number}. '
        f'{_painted(e, entries.outcome(e))}</h3><p class="reason">{_safe(e.reason)}</p>'
        f"<dl>{facts}</dl>{details}</section>"
    )


def _diff_line(line: bytes) -> str:
    tag = {b"+": "ins", b"-": "del"}.get(line[:1], "span")
    return f"<{tag}>{_safe(line)}\n</{tag}>"
