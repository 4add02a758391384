"""Find and read skills. A skill is a folder with a SKILL.md: YAML front matter, then Markdown."""

import ast
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]
# A wheel carries the skills as data. In a checkout they stand beside the package.
ROOT = PACKAGE / "data/skills" if (PACKAGE / "data/skills").is_dir() else PACKAGE.parent / "skills"
PARTS = re.compile(r"---\n(.*?\n)---(?:\n|\Z)(.*)", re.DOTALL)
FENCED = re.compile(r"^(`{3,})(\w*)[^`\n]*\n(.*?)^\1`* *$", re.DOTALL | re.MULTILINE)


class SkillError(Exception):
    """A skill cannot be found, read or installed."""


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    metadata: dict[str, str]
    body: str
    folder: Path
    head: dict[str, Any] = field(default_factory=dict, repr=False)  # all of the front matter

    def code(self, language: str = "python") -> list[str]:
        """The body's fenced blocks in that language, in order."""
        return [block[3] for block in FENCED.finditer(self.body) if block[2] == language]


def folders() -> list[Path]:
    found = sorted(file.parent for file in ROOT.glob("*/SKILL.md"))
    if not found:
        raise SkillError(f"There are no skills in {ROOT}. Install the package again.")
    return found


def shipped() -> list[Skill]:
    return [load(folder) for folder in folders()]


def find(name: str) -> Path:
    known = {folder.name: folder for folder in folders()}
    if name not in known:
        raise SkillError(f"There is no skill {name!r}. The skills are: {', '.join(known)}.")
    return known[name]


def load(skill: str | Path) -> Skill:
    """Read a shipped skill by its name, or any skill by the Path of its folder.

    This checks only what reading needs. `validate` applies the format's other rules.
    """
    import yaml

    folder = skill if isinstance(skill, Path) else find(skill)
    file = folder / "SKILL.md"
    try:
        parts = PARTS.fullmatch(file.read_text(encoding="utf-8-sig"))
        if parts is None:
            raise SkillError(f"{file} must begin with front matter, between two lines of ---.")
        head = yaml.load(parts[1], yaml.BaseLoader)  # every scalar stays a string
    except (OSError, UnicodeError, yaml.YAMLError) as error:
        raise SkillError(f"Cannot read {file}: {error}") from error
    for key in ("name", "description"):
        if not (isinstance(head, dict) and isinstance(head.get(key), str) and head[key].strip()):
            raise SkillError(f"The front matter of {file} has no {key}.")
    metadata = head.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise SkillError(f"The metadata of {file} must be a mapping.")
    description, body = head["description"].strip(), parts[2].strip()
    return Skill(head["name"], description, metadata, body, folder, head)


def idea(kernel: Path) -> str:
    """The first paragraph of a library file's docstring, on one line."""
    docstring = ast.get_docstring(ast.parse(kernel.read_text(encoding="utf-8"))) or ""
    return " ".join(docstring.split("\n\n")[0].split())
