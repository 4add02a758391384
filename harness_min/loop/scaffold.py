"""`init`: make a workspace, around whatever files the folder already has."""

import ast
import json
import os
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness_min import atomic, credentials, skills
from harness_min.judge.script import Script
from harness_min.judge.verdict import Refusal
from harness_min.loop import text
from harness_min.loop.report import page
from harness_min.loop.store import entries, guard, journal, layout, solution
from harness_min.loop.store.journal import Journal
from harness_min.loop.store.layout import Files, Folder, WorkspaceError
from harness_min.loop.store.ledger import Ledger, on_disk, to_text
from harness_min.loop.store.record import Settings
from harness_min.loop.store.workspace import Workspace

_FOR_GIT = {".harness/.gitignore": b"# A clone needs the ledger, whatever is ignored.\n!*\n.lock\n"}
_COMMANDS = ("optimize", "log-experiment")  # /benchmark is the skill of that name
# The commands that the skills use.
_ALLOWED = (
    "log",
    "report",
    "check",
    "bench",
    "sweep",
    "profile",
    "build",
    "doctor",
    "skills kernel",
)


def init(
    folder: Folder,
    problem: Folder,
    *,
    start: Folder | None = None,
    overrides: Mapping[str, Any] | None = None,
    allow_library: bool = False,
    climb: bool = False,
    agents: Sequence[str] = (),
) -> Workspace:
    """Make a workspace. Run again with the same arguments, it only adds the files that are missing.

    problem        a KernelBench file, or the name of a problem in the library
    start          a candidate to begin from, with the files that it uses; it implies `climb`
    overrides      new values for the problem's module-level sizes, on a GPU too
    allow_library  accept candidates that launch no kernel of their own
    climb          the first right kernel is the one to beat, even if the reference is faster
    agents         install the skills only for these, of claude, codex and cursor
    """
    if unknown := [agent for agent in agents if agent not in skills.FOLDERS]:
        raise WorkspaceError(f"--agent is one of {', '.join(skills.FOLDERS)}, not {unknown[0]!r}.")
    root, sizes = Path(folder).resolve(), dict(overrides or {})
    try:
        name, fixed = _gather(problem, start, sizes)
    except OSError as error:
        raise WorkspaceError(f"Cannot use {error.filename}: {error.strerror}.") from None
    except Refusal as refusal:
        raise WorkspaceError(text.clean(str(refusal))) from None
    settings = Settings(name, sizes, allow_library, climb or start is not None)
    try:
        if on_disk(root):
            _require_same(Workspace(root), settings, fixed)
        else:
            _require_room(root, fixed, start is not None)
            identity = {layout.SETTINGS: settings.encode(secrets.token_hex(8))}
            root.mkdir(parents=True, exist_ok=True)
            with journal.lock(root):
                Journal(Ledger().plus(identity | _FOR_GIT | fixed | entries.headings(name))).write(
                    root
                )
        workspace = Workspace(root)
        with workspace.locked():
            workspace.take_stock()
            workspace.kept = _furnish(workspace)
            skills.update(root, agents)
            page.write(workspace)
    except OSError as error:
        raise WorkspaceError(f"Cannot write {error.filename or root}: {error.strerror}.") from None
    except skills.SkillError as error:
        raise WorkspaceError(str(error)) from None
    return workspace


def _gather(problem: Folder, start: Folder | None, sizes: dict[str, Any]) -> tuple[str, Files]:
    """Return the problem's name and the files to freeze, having loaded it from those alone."""
    from harness_min.judge.problem import Problem
    from harness_min.judge.request import read_candidate

    for name, value in sizes.items():
        try:
            ast.literal_eval(repr(value))
        except (ValueError, SyntaxError):
            raise WorkspaceError(f"{name} must be set to a literal, not {value!r}.") from None
    script = Problem.find(os.fspath(problem))
    first: Script = script if start is None else read_candidate(os.fspath(start))
    frozen = solution.beside(script.path)
    siblings = {} if start is None else solution.beside(first.path)
    if first is not script and first.path.parent == script.path.parent:
        frozen.pop(first.path.name, None)  # the problem only mentions it
    if b"get_inputs" in siblings.get("model.py", b""):  # the problem that the start was written for
        del siblings["model.py"]
    frozen["model.py"] = script.content
    for path in {*frozen, *siblings}:  # the start may use the problem's files too
        shared = path in frozen and path in siblings
        if path == layout.MAIN or (shared and not guard.same(siblings.pop(path), frozen[path])):
            raise WorkspaceError(f"Two different files would become solution/{path}. Rename one.")
    fixed = {f"{layout.SOLUTION}/{path}": content for path, content in frozen.items()}
    fixed[layout.START] = first.content
    fixed |= {f"{layout.START_SIBLINGS}/{path}": content for path, content in siblings.items()}
    mask = credentials.Mask()
    for path, content in (frozen | siblings | {first.path.name: first.content}).items():
        if mask.code(to_text(content)) != to_text(content):
            raise WorkspaceError(
                f"{path} holds a credential, which would be stored in the record. Take it out."
            )
    with tempfile.TemporaryDirectory() as stage:
        for path, content in fixed.items():
            atomic.write(Path(stage, path), content)
        Problem(Path(stage, layout.PROBLEM), sizes)
    named = script.path.parent.name if script.path.name == "model.py" else script.path.stem
    return text.line(named), fixed


def _require_room(root: Path, fixed: Files, has_start: bool) -> None:
    wanted = dict(fixed)
    if has_start:
        start = layout.below(fixed, layout.START_SIBLINGS) | {layout.MAIN: fixed[layout.START]}
        wanted |= {f"{layout.SOLUTION}/{path}": content for path, content in start.items()}
    taken = [p for p in wanted if os.path.lexists(root / p) and guard.read(root / p) != wanted[p]]
    taken += [path for path in fixed if (root / path).is_symlink()]
    leftovers = (root / layout.LOCK, root / layout.LEDGER)  # of an `init` that was cut short
    for name in (*layout.RECORDS, layout.SOLUTION):
        place = root / name
        inside = [] if name == layout.SOLUTION else place.rglob("*")
        filled = not all(p in leftovers or p.suffix == ".draft" for p in inside)
        if filled or guard.is_no_folder(place):
            taken.append(name)
    if taken:
        raise WorkspaceError(
            f"{root} already has {', '.join(dict.fromkeys(taken))}, which a workspace needs for "
            "itself. Nothing was written. Choose another folder."
        )


def _require_same(workspace: Workspace, settings: Settings, fixed: Files) -> None:
    # Format 1 froze a start's modules with the problem, and copied no files but modules.
    known = {
        p.replace(layout.START_SIBLINGS + "/", "solution/"): c for p, c in fixed.items()
    } | fixed
    same = (guard.same(workspace.files[p], c) for p, c in known.items() if p in workspace.files)
    if workspace.settings != settings or not all(same):
        raise WorkspaceError(
            f"{workspace.root} is already a workspace, for {workspace.settings.problem}, and its "
            "problem, start or settings differ. They are frozen: choose another folder."
        )


def _furnish(workspace: Workspace) -> list[str]:
    """Write the files that the user may edit. Return those that were there already, and differ."""
    frozen = [f"solution/{path}" for path in workspace.frozen()]
    denied = [*frozen, *(f"{folder}/**" for folder in layout.RECORDS), ".claude/settings.json"]
    permissions = {
        "allow": [
            f"Edit(./{layout.SOLUTION}/**)",
            *(f"Bash(harness-min {c} *)" for c in _ALLOWED),
        ],
        "deny": [f"Edit(./{path})" for path in denied],
    }
    texts = {
        "AGENTS.md": text.template("workspace.md", problem=text.plain(workspace.settings.problem)),
        "CLAUDE.md": "@AGENTS.md\n",
        ".claude/settings.json": json.dumps({"permissions": permissions}, indent=2) + "\n",
        **{f".claude/commands/{name}.md": text.template(f"{name}.md") for name in _COMMANDS},
    }
    files = {f"{layout.SOLUTION}/{path}": c for path, c in workspace.best_candidate.items()}
    if guard.read(workspace.candidate) not in (None, workspace.best_source):
        files = {
            layout.CANDIDATE: workspace.best_source
        }  # the user's own needs no siblings of ours
    files |= {path: content.encode() for path, content in texts.items()}
    kept = []
    for path, content in files.items():
        if not os.path.lexists(workspace.root / path):
            atomic.write(workspace.root / path, content)
        elif guard.read(workspace.root / path) != content:
            kept.append(path)
    return kept
