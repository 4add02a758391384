"""`init`: make a workspace, around whatever files the folder already has."""

import ast
import json
import os
import secrets
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness_min import atomic, skills
from harness_min.judge.script import Script
from harness_min.judge.verdict import Refusal
from harness_min.loop import text
from harness_min.loop.report import page
from harness_min.loop.store import guard, journal, layout, records
from harness_min.loop.store.journal import Journal
from harness_min.loop.store.layout import Files, Folder, WorkspaceError
from harness_min.loop.store.ledger import Ledger
from harness_min.loop.store.workspace import Settings, Workspace

_COMMANDS = ("optimize", "benchmark", "log-experiment")
_ALLOWED = ("log", "report", "check", "bench", "sweep", "profile", "build")  # the skills use these


def init(
    folder: Folder,
    problem: Folder,
    *,
    start: Folder | None = None,
    overrides: Mapping[str, Any] | None = None,
    allow_library: bool = False,
    climb: bool = False,
) -> Workspace:
    """Make a workspace. Run again with the same arguments, it only adds the files that are missing.

    problem        a KernelBench file, or the name of a problem in the library
    start          a candidate to begin from; it implies `climb`
    overrides      new values for the problem's module-level sizes
    allow_library  accept candidates that launch no kernel of their own
    climb          the first right kernel is the one to beat, even if the reference is faster
    """
    root, sizes = Path(folder).resolve(), dict(overrides or {})
    try:
        name, fixed = _gather(problem, start, sizes)
    except Refusal as refusal:
        raise WorkspaceError(text.clean(str(refusal))) from None
    settings = Settings(name, sizes, allow_library, climb or start is not None)
    try:
        if (root / layout.LEDGER).is_dir() and any((root / layout.LEDGER).glob("[0-9]*.json")):
            _require_same(Workspace(root), settings, fixed)
        else:
            _require_room(root, fixed, start is not None)
            identity = {layout.SETTINGS: settings.encode(secrets.token_hex(8))}
            root.mkdir(parents=True, exist_ok=True)
            with journal.lock(root):
                Journal(Ledger().plus(identity | fixed | records.headings(name))).write(root)
        workspace = Workspace(root)
        with workspace.locked():
            workspace.kept = _furnish(workspace)
            page.write(workspace)
    except OSError as error:
        raise WorkspaceError(f"Cannot write {error.filename}: {error.strerror}.") from None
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
    fixed = {layout.PROBLEM: script.content, layout.START: first.content}
    for origin in (script, first):
        for file in _imported(origin.path, origin.path.parent, {script.path, first.path}):
            path = f"solution/{file.relative_to(origin.path.parent).as_posix()}"
            if path == layout.CANDIDATE or fixed.setdefault(path, c := file.read_bytes()) != c:
                raise WorkspaceError(f"Two different files would become {path}. Rename {file}.")
    with tempfile.TemporaryDirectory() as stage:
        for path, content in fixed.items():
            atomic.write(Path(stage, path), content)
        Problem(Path(stage, layout.PROBLEM), sizes)
    named = script.path.parent.name if script.path.name == "model.py" else script.path.stem
    return text.line(named), fixed


def _imported(file: Path, folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield the modules in `folder` that a file imports, directly or not. A package comes whole."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return  # the judge will say so
    names = [a.name for n in ast.walk(tree) if isinstance(n, ast.Import) for a in n.names]
    names += [
        n.module or "" for n in ast.walk(tree) if isinstance(n, ast.ImportFrom) and not n.level
    ]
    for name in sorted({name.partition(".")[0] for name in names} - {"harness_min"}):
        package = (folder / name / "__init__.py").is_file()
        for found in sorted((folder / name).rglob("*.py")) if package else [folder / f"{name}.py"]:
            if found.is_file() and found not in seen:
                seen.add(found)
                yield found
                yield from _imported(found, folder, seen)


def _require_room(root: Path, fixed: Files, has_start: bool) -> None:
    wanted = fixed | ({layout.CANDIDATE: fixed[layout.START]} if has_start else {})
    taken = [p for p in wanted if os.path.lexists(root / p) and guard.read(root / p) != wanted[p]]
    taken += [path for path in fixed if (root / path).is_symlink()]
    for name in (*layout.RECORDS, "solution"):
        place = root / name
        filled = name != "solution" and any(p.is_file() for p in place.rglob("[!.]*"))
        if filled or guard.is_no_folder(place):
            taken.append(name)
    if taken:
        raise WorkspaceError(
            f"{root} already has {', '.join(dict.fromkeys(taken))}, which a workspace needs for "
            "itself. Nothing was written. Choose another folder."
        )


def _require_same(workspace: Workspace, settings: Settings, fixed: Files) -> None:
    if workspace.settings != settings or any(workspace.files.get(p) != c for p, c in fixed.items()):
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
            f"Edit(./{layout.CANDIDATE})",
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
    files = {layout.CANDIDATE: workspace.best_source} | {p: t.encode() for p, t in texts.items()}
    kept = []
    for path, content in files.items():
        if not os.path.lexists(workspace.root / path):
            atomic.write(workspace.root / path, content)
        elif guard.read(workspace.root / path) != content:
            kept.append(path)
    skills.install(workspace.root)
    return kept
