"""What an agent and a reviewer are told. The wording is in templates/; the facts, in the record."""

import shlex
from collections.abc import Sequence

from harness_min import tables
from harness_min.loop import text
from harness_min.loop.judging import Judge
from harness_min.loop.store import layout, patterns, records
from harness_min.loop.store.experiment import Experiment
from harness_min.loop.store.patterns import Pattern
from harness_min.loop.store.workspace import Workspace

_OWN_KERNEL = "Your own kernel must compute the result; calling torch for it fails."
_RECENT = 15
_QUOTED = 20_000  # characters of any one file; a command line holds little over 100,000


def for_agent(
    workspace: Workspace, judge: Judge, reviewed: bool, borrowed: Sequence[Pattern] = ()
) -> str:
    settings, best, gpu = workspace.settings, workspace.best, judge.gpu()
    known = [*patterns.read_patterns(workspace.root), *borrowed]
    fallen = tuple(f"{n:03}" for e in workspace.experiments for n in e.demoted)
    own = workspace.root / layout.PATTERNS
    known = [p for p in known if not (p.file.parent == own and p.file.name.startswith(fallen))]
    source = text.clean(workspace.files[layout.PROBLEM])
    lessons = [records.lesson(e) for e in workspace.experiments if e.note.lesson]
    sections = {
        "The experiments so far": _history(workspace),
        "The last experiment": _last(workspace),
        "The best kernel's profile": _profile(workspace, best),
        "Lessons, in their authors' words": "\n".join(lessons[-_RECENT:]),
        "Learned patterns": "\n".join(
            _pattern(p, workspace) for p in patterns.retrieve(known, settings.problem, source, gpu)
        ),
    }
    command = ["harness-min", "log", "--dry-run", "--device", judge.device]
    return text.template(
        "agent.md",
        problem=text.plain(settings.problem),
        goal=text.template("goal_gpu.md" if gpu else "goal_cpu.md", gpu=gpu).strip(),
        source=_quote(source, "python"),
        sizes="".join(f"\n\n`{k}` is set to `{v!r}`." for k, v in settings.overrides.items()),
        standing=workspace.standing(),
        holding="a copy of it" if best else "the starting point",
        evidence="".join(f"## {title}\n\n{body}\n\n" for title, body in sections.items() if body),
        command=shlex.join(command),
        library="Library calls are allowed." if settings.allow_library else _OWN_KERNEL,
        done="The reviewer decides." if reviewed else "The loop then stops.",
    )


def for_reviewer(workspace: Workspace, e: Experiment, change: str, profile: str) -> str:
    """The diff and the judge's evidence, and nothing of the author's own account."""
    evidence = "\n\n".join(str(part) for part in (e.verdict, profile) if part not in (None, ""))
    rows = [records.cells(earlier)[:-1] for earlier in workspace.experiments[-_RECENT:]]
    return text.template(
        "reviewer.md",
        problem=text.plain(workspace.settings.problem),
        question=(
            "The judge would promote `model_new.py`."
            if e.promoted
            else "`model_new.py` will not be promoted, so `best.py` is the work as it stands."
        ),
        source=_quote(workspace.files[layout.PROBLEM], "python"),
        change=_quote(change or "No change.", "diff"),
        evidence=_quote(f"{e.outcome}: {e.reason}\n\n{evidence}"),
        standing=workspace.standing(),
        history=tables.markdown([records.COLUMNS[:-1], *rows]) + "\n" if rows else "",
    )


def _history(workspace: Workspace) -> str:
    rows = [records.cells(e) for e in workspace.experiments[-_RECENT:]]
    return tables.markdown([records.COLUMNS, *rows]) if rows else ""


def _last(workspace: Workspace) -> str:
    if not workspace.experiments:
        return ""
    e = workspace.experiments[-1]
    parts = [f"Its code is in {layout.experiment(e.number)}.", _quote(f"{e.outcome}: {e.reason}")]
    if e.review and e.review.notes:
        parts += [f"The reviewer ({e.review.decision}) wrote:", _quote(e.review.notes)]
    return "\n\n".join(parts)


def _profile(workspace: Workspace, best: Experiment | None) -> str:
    if best is None or best.ms is None:
        return ""
    return _quote(workspace.files[layout.experiment(best.number, "profile.txt")])


def _pattern(p: Pattern, workspace: Workspace) -> str:
    file = p.file.relative_to(workspace.root) if workspace.root in p.file.parents else p.file
    said = text.plain(f"{p.idea} {p.lesson}")
    where = text.plain(f"{p.problem}, {p.device}, {p.date}")
    return f"- {p.gain:+.1%} ({where}): {said} The diff is in {text.line(str(file))}"


def _quote(content: str | bytes, language: str = "text") -> str:
    whole = text.clean(content)
    return text.fenced(whole[:_QUOTED] + "\n[cut short]" * (len(whole) > _QUOTED), language)
