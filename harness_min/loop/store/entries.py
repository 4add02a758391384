"""The files that an experiment adds. Every figure in them comes from the judge's verdict."""

import json
import re
from collections.abc import Mapping, Sequence

from harness_min import tables
from harness_min.loop import text
from harness_min.loop.store import layout
from harness_min.loop.store.experiment import Experiment
from harness_min.loop.store.layout import Files

COLUMNS = ("No.", "Outcome", "ms", "Speed-up", "Gain", "Idea")
_NOT_RUN = "The judge did not run."


def headings(problem: str) -> Files:
    name = text.plain(problem)
    summary = (
        f"# Experiments on {name}\n\nThe harness writes this file. Speed-up is over the reference, "
        "and gain over the best so far, both in the same run. A dash means that nothing was timed."
        f"\n\n{tables.markdown([(*COLUMNS, 'By', 'Date')])}\n"
    )
    lessons = (
        f"# Lessons on {name}\n\nThe harness writes this file. A lesson is its author's opinion; "
        "the outcome beside it is the harness's.\n\n"
    )
    return {layout.SUMMARY: summary.encode(), layout.LESSONS: lessons.encode()}


def files(experiment: Experiment, change: str, logs: Mapping[str, str], frozen: Files) -> Files:
    e, verdict = experiment, experiment.verdict
    own = {
        "experiment.json": json.dumps(e.to_dict(), indent=1) + "\n",
        "result.md": _result(e),
        "change.diff": change,
        "bench.log": f"{_NOT_RUN if verdict is None else verdict}\n",
        "profile.txt": f"{_NOT_RUN}\n",
        **logs,
    }
    if verdict is not None and verdict.status == "fail" and verdict.repeat:
        own["bench.log"] += "Run that in the workspace's folder.\n"
    if verdict is not None:
        own["verdict.json"] = json.dumps(verdict.to_dict(), indent=1) + "\n"
    texts = {layout.experiment(e.number, name): content for name, content in own.items()}
    texts[layout.SUMMARY] = tables.markdown_row((*cells(e), e.agent, e.date[:10])) + "\n"
    if e.note.lesson:
        texts[layout.LESSONS] = f"{lesson(e)}\n"
    encoded = {path: text.clean(content).encode() for path, content in texts.items()}
    code = e.candidate | (frozen if verdict is not None and _imports(e.candidate, frozen) else {})
    return {layout.snapshot(e.number, path): content for path, content in code.items()} | encoded


def _imports(candidate: Files, frozen: Files) -> bool:
    """Whether a candidate needs the problem's modules beside it, to be run from its record."""
    names = {re.escape(path.partition("/")[0].removesuffix(".py")) for path in frozen}
    statement = rf"\b(from|import) +({'|'.join(names)})\b"
    return any(re.search(statement, text.clean(content)) for content in candidate.values())


def cells(e: Experiment) -> tuple[str, ...]:
    return (
        str(e.number),
        outcome(e),
        "-" if e.ms is None else f"{e.ms:.4g}",
        "-" if e.speedup is None else f"{e.speedup:.2f}x",
        "-" if e.gain is None else f"{e.gain:+.1%}",
        e.note.idea,
    )


def outcome(e: Experiment) -> str:
    if e.verdict is not None and e.outcome in ("failed", "not_judged"):
        return f"{e.outcome} ({e.verdict.reason})"
    return e.outcome


def lesson(e: Experiment) -> str:
    return f"- Experiment {e.number}, {outcome(e)}: {text.plain(e.note.lesson)}"


def table(experiments: Sequence[Experiment]) -> list[tuple[str, ...]]:
    """The summary's columns and those of replays and models, without any that is empty."""
    rows: list[tuple[str, ...]] = [(*COLUMNS[:-1], "Recorded ms", "Tokens", COLUMNS[-1])]
    for e in experiments:
        *figures, idea = cells(e)
        recorded, used = f"{e.recorded.ms:.4g}" if e.recorded else "-", tokens([e])
        rows.append((*figures, recorded, f"{used:,}" if used else "-", idea))
    *columns, ideas = zip(*rows, strict=True)
    return list(zip(*(c for c in columns if set(c[1:]) != {"-"}), ideas, strict=True))


def text_table(experiments: Sequence[Experiment]) -> str:
    rows = [(*row[:-1], text.line(row[-1], 60)) for row in table(experiments)]
    return tables.text(rows) if experiments else ""


def tokens(experiments: Sequence[Experiment]) -> int:
    usage = (usage for e in experiments for usage in e.usage)
    return sum((u.input_tokens or 0) + (u.output_tokens or 0) for u in usage)


def spent(experiments: Sequence[Experiment]) -> str:
    """A line for each model that was asked."""
    usage = [usage for e in experiments for usage in e.usage]
    lines = []
    for model in dict.fromkeys(u.model for u in usage):
        own = [u for u in usage if u.model == model]
        counts = (sum(u.input_tokens or 0 for u in own), sum(u.output_tokens or 0 for u in own))
        parts = ["{:,} tokens in and {:,} out".format(*counts) if any(counts) else "tokens unknown"]
        parts.append(f"{sum(u.seconds for u in own):.1f} s")
        prices = [u.usd for u in own if u.usd is not None]
        parts.append(f"about ${sum(prices):.4f}" if prices else "cost unknown")
        lines.append(f"{model}: {', '.join(parts)}.")
    return "\n".join(lines)


def facts(e: Experiment) -> list[tuple[str, str]]:
    """What result.md and the report say of an experiment, as plain text."""
    rows = [("Date", e.date), ("By", e.agent), ("Round", str(e.round or ""))]
    rows.append(("To beat", f"experiment {e.parent}" if e.parent else "the reference"))
    if (verdict := e.verdict) is not None:
        rows += [("Verdict", f"{verdict.status} ({verdict.reason})"), ("Device", verdict.device)]
        for side in verdict.sides:
            low, high = side.ms_interval
            label = {"candidate": "Candidate", "rival": "Best so far"}.get(side.role, "Reference")
            rows.append((label, f"{side.ms:.4g} ms ({low:.4g} to {high:.4g}), {side.speedup:.2f}x"))
        for shape in verdict.shapes:
            sizes = ", ".join(f"{name}={value}" for name, value in shape.sizes.items())
            own = next(side for side in shape.sides if side.role == "candidate")
            rows.append((f"At {sizes}", f"{own.ms:.4g} ms, {own.speedup:.2f}x"))
        if not verdict.sides:
            rows.append(("Timing", "Nothing was timed."))
        smaller = (f"{name}={verdict.overrides.get(name)}" for name in verdict.shrunk)
        rows.append(("Shrunk for the CPU", ", ".join(smaller)))
        rows.append(("Declines", ", ".join(limit.case for limit in verdict.limits)))
    if then := e.recorded:
        rows.append(("Recorded", f"{then.ms:.4g} ms, {then.speedup:.2f}x, on {then.device}"))
    rows += [("Files", ", ".join(e.candidate) if e.siblings else ""), ("Model", spent([e]))]
    rows += [("Idea", e.note.idea), ("Prediction", e.note.prediction), ("Lesson", e.note.lesson)]
    if e.review:
        rows.append(("Review", e.review.decision))
    return [(name, value) for name, value in rows if value]


def _result(e: Experiment) -> str:
    parts = [f"# Experiment {e.number}: {e.outcome}", text.fenced(e.reason)]
    parts.append(tables.markdown([("Item", "Value"), *facts(e)]))
    parts.append("The idea, the prediction and the lesson are the author's words, unchecked.")
    if e.review and e.review.notes:
        parts += ["## The reviewer's notes", text.fenced(e.review.notes)]
    return "\n\n".join(parts) + "\n"
