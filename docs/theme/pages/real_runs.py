"""A study of a real model's runs: its figures, and every round with its prompt and reply."""

import json
import posixpath
import textwrap
from pathlib import Path
from typing import Any

from docs.theme.pages.context import Context, PageError
from docs.theme.pages.expressions import Block
from docs.theme.pages.text import element, fenced, folded, grid, sentence
from harness_min.course.real_runs import Round, rounds
from harness_min.tables import plain

FOLDER = "harness_min/data/real_runs"
_ARMS = ("without_skills", "with_skills")


def files(context: Context) -> dict[str, bytes]:
    """The prompts and replies, by their paths in the site. The mark makes browsers read UTF-8."""
    root = context.root / FOLDER
    return {
        f"runs/{file.relative_to(root).as_posix()}": "\ufeff".encode() + file.read_bytes()
        for file in sorted(root.rglob("*.txt"))
    }


def study(context: Context, name: str, page: str) -> Block:
    problems = sorted((context.root / FOLDER / name).glob("*/"))
    if not problems:
        raise PageError(f"there is no study in {FOLDER}/{name}")
    return Block("\n\n".join(_problem(context, folder, page) for folder in problems))


def figures(context: Context, study: dict[str, Any]) -> Block:
    """Both arms side by side, from one study of real_runs.json."""

    def column(arm: dict[str, Any]) -> list[str]:
        return [
            *(context.say("runs_share", **arm[key]) for key in ("right_at_first", "right_at_end")),
            *(context.say("runs_mean", **arm[key]) for key in ("vs_eager", "vs_compiled")),
            context.say("runs_count", count=arm["refused"], of=arm["replies"]),
            *(str(count) for count in arm["allclose_accepts"].values()),
        ]

    rows = zip(context.words["runs_rows"], *(column(study[arm]) for arm in _ARMS), strict=True)
    return Block(grid(["", *(context.say(f"runs_{arm}") for arm in _ARMS)], rows))


def one_round(context: Context, run: str, number: int) -> Round:
    try:
        return rounds(context.root / FOLDER / run)[number - 1]
    except LookupError as error:
        raise PageError(f"{FOLDER}/{run} has no round {number}") from error


def quoted(words: str) -> Block:
    """A model's or the judge's own words, as text. Each line is a paragraph."""
    lines = [f"> {sentence(line)}" for line in words.splitlines() if line.strip()]
    return Block(element('div.quoted[lang="en"]', "\n>\n".join(lines)))


def _problem(context: Context, folder: Path, page: str) -> str:
    parts = []
    for arm in (arm for arm in _ARMS if (folder / arm).is_dir()):
        history = json.loads((folder / arm / "history.json").read_bytes())
        place = f"runs/{folder.parent.name}/{folder.name}/{arm}"
        links = posixpath.relpath(place, posixpath.dirname(page))
        parts.append(f"**{context.say(f'runs_{arm}')}**")
        for number, step in enumerate(history["steps"], 1):
            body = _round(context, step, number, links)
            parts.append(f"{number}.  {textwrap.indent(body, '    ').lstrip()}")
    words = " ".join(history["problem"].split("_")[1:]).split()
    title = plain(f"{folder.name}: {textwrap.shorten(' '.join(words), 60, placeholder=' ...')}")
    return folded("abstract", title, "\n\n".join(parts), searched=False)


def _round(context: Context, step: dict[str, Any], number: int, links: str) -> str:
    targets = {kind: f"{links}/{kind}-{number}.txt" for kind in ("prompt", "reply")}
    head = f"`{step['outcome']}` · {context.say('runs_links', **targets)}"
    return "\n\n".join([head, quoted(step["idea"]), fenced(step["reason"], "text")])
