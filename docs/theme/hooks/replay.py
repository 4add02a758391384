"""A shipped tuning history as tabs: one for each step, with its result and its change folded."""

import difflib
import json
import textwrap
from typing import Any

import yaml

from docs.theme.hooks.context import Context, PageError
from docs.theme.hooks.expressions import Block
from docs.theme.hooks.text import fenced, plain

HISTORIES = "harness_min/data/histories"


def steps(context: Context, name: str) -> Block:
    folder = context.root / HISTORIES / name
    if not (folder / "history.json").is_file():
        raise PageError(f"there is no {HISTORIES}/{name}/history.json")
    history = json.loads((folder / "history.json").read_text(encoding="utf-8"))
    tabs, before = [], None
    for number, step in enumerate(_translated(context, name, history["steps"]), 1):
        source = (folder / step["file"]).read_text(encoding="utf-8")
        parts = [plain(step["idea"]), context.say("replay_guess", guess=plain(step["prediction"]))]
        parts.append(_folded("question", context.say("replay_result"), _result(context, step)))
        parts.append(_code(context, before, source))
        tabs.append(f'=== "{number}"\n\n' + textwrap.indent("\n\n".join(parts), "    "))
        before = source
    versions = history["versions"]
    stamp = f"{history['gpu']}, torch {versions['torch']}, Triton {versions['triton']}"
    return Block("\n\n".join([*tabs, plain(f"{stamp}, {history['date']}")]))


def _translated(context: Context, name: str, originals: list[Any]) -> list[Any]:
    if context.lang == "en":
        return originals
    file = context.theme / f"histories.{context.lang}.yml"
    words = yaml.safe_load(file.read_text(encoding="utf-8")).get(name, [])
    said = [{key for key in ("idea", "prediction", "lesson") if s.get(key)} for s in originals]
    if said != [set(step) for step in words]:
        raise PageError(f"{file.name} does not translate each step of {name}")
    return [step | own for step, own in zip(originals, words, strict=True)]


def _result(context: Context, step: dict[str, Any]) -> str:
    verdict = step["verdict"]
    if verdict["status"] == "pass":
        figures = {"ms": verdict["candidate_ms"], "speedup": verdict["speedup"]}
        found = context.say("replay_timed", gain=step["gain"], **figures)
    else:
        found = f"`{verdict['reason']}`\n\n> {plain(verdict['message'])}"
    return f"`{step['outcome']}` · {found}\n\n{plain(step.get('lesson', ''))}".rstrip()


def _code(context: Context, before: str | None, source: str) -> str:
    """The change from the step before, or the whole file where that is shorter."""
    kind = "abstract spoiler"  # left out of the search, which so many versions would swamp
    lines = source.splitlines(keepends=True)
    change = list(difflib.unified_diff((before or "").splitlines(keepends=True), lines, n=2))[2:]
    if len(change) >= len(lines):
        return _folded(kind, context.say("replay_file"), fenced(source, "python"))
    return _folded(kind, context.say("replay_change"), fenced("".join(change), "diff"))


def _folded(kind: str, title: str, body: str) -> str:
    return f'??? {kind} "{title}"\n\n{textwrap.indent(body, "    ")}'
