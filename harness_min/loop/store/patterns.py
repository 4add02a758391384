"""Learned patterns: one dated file for each gain that was accepted, and their retrieval."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness_min.loop import text
from harness_min.loop.store import layout
from harness_min.loop.store.experiment import Experiment
from harness_min.loop.store.layout import Files, Folder, WorkspaceError
from harness_min.skills.catalog import PARTS

_FORMAT = 1
_WORD = re.compile(r"[a-z]{4,}")


@dataclass(frozen=True)
class Pattern:
    file: Path
    date: str
    problem: str
    device: str
    idea: str
    lesson: str
    tags: list[str]
    gain: float
    speedup: float


def files(e: Experiment, problem: str, change: str) -> Files:
    """The entry that an experiment earns, if it is a measured gain."""
    import yaml

    if e.outcome != "promoted" or e.verdict is None:
        return {}
    figures = {"gain": e.gain, "noise": e.noise, "speedup": e.speedup, "ms": e.ms}
    head = {
        "format": _FORMAT,
        "date": e.date[:10],
        "problem": problem,
        "device": e.verdict.device,
        "versions": {name: version for name, version in e.verdict.versions.items() if version},
        "experiment": e.number,
        **{name: float(f"{value:.4g}") for name, value in figures.items()},
        "idea": e.note.idea,
        "lesson": e.note.lesson,
        "tags": e.note.tags,
    }
    front = yaml.safe_dump(head, sort_keys=False, allow_unicode=True, width=1000)
    title = text.plain(e.note.idea) or f"Experiment {e.number}"
    body = f"# {title}\n\n{text.plain(e.reason)}\n\n{text.fenced(change, 'diff')}\n"
    name = "-".join([f"{e.number:03}", *re.findall("[a-z0-9]{1,16}", e.note.idea.lower())[:6]])
    return {f"{layout.PATTERNS}/{name}.md": f"---\n{front}---\n\n{body}".encode()}


def read_patterns(folder: Folder) -> list[Pattern]:
    """Read a folder of patterns, or a workspace's. Files with no front matter are passed over."""
    import yaml

    folder = Path(folder).resolve()
    if not folder.is_dir():
        raise WorkspaceError(f"There is no folder of patterns {folder}.")
    if (folder / layout.LEDGER).is_dir():
        folder /= layout.PATTERNS
    patterns = []
    for file in sorted(folder.glob("[!.]*.md")):
        try:
            if parts := PARTS.fullmatch(file.read_text(encoding="utf-8-sig")):
                head = yaml.safe_load(parts[1])
                if head["format"] > _FORMAT:
                    raise ValueError(f"its format, {head['format']}, needs a newer harness")
                words = {k: str(head[k]) for k in ("date", "problem", "device", "idea", "lesson")}
                gain, speedup = float(head["gain"]), float(head["speedup"])
                tags = [str(tag) for tag in head["tags"]]
                patterns.append(Pattern(file, **words, tags=tags, gain=gain, speedup=speedup))
        except (OSError, ValueError, KeyError, TypeError, yaml.YAMLError) as error:
            why = f"it has no {error}" if isinstance(error, KeyError) else error
            raise WorkspaceError(f"{file} is no learned pattern: {why}.") from None
    return patterns


def retrieve(
    patterns: Sequence[Pattern], problem: str, source: str, gpu: str | None, limit: int = 6
) -> list[Pattern]:
    """Prefer the same problem, then words in common with its source, the same GPU, and the new."""
    vocabulary = set(_WORD.findall(f"{problem} {source}".lower()))

    def relevance(p: Pattern) -> tuple[bool, int, bool, str, str]:
        words = set(_WORD.findall(" ".join([p.problem, *p.tags]).lower()))
        same = p.problem == problem
        return same, 0 if same else len(words & vocabulary), p.device == gpu, p.date, p.file.name

    return sorted(patterns, key=relevance, reverse=True)[:limit]
