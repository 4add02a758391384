"""Check a skill's form: the Agent Skills format by its authors' validator, then what that omits."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from harness_min.skills.catalog import FENCED, Skill, SkillError, load

LINK = re.compile(r"\]\((?![\w+.-]+:|#)([^)#\s]+)[^)]*\)")  # to a file, not to a URL or a heading


def validate(folder: str | Path) -> list[str]:
    """Say what is wrong with the form of the skill in a folder. An empty list means nothing."""
    from skills_ref.validator import validate_metadata

    try:
        skill = load(Path(folder))
    except SkillError as error:
        return [str(error)]
    named = Path(os.path.abspath(skill.folder))  # "." has no name to compare with the skill's
    return [*validate_metadata(skill.head, named), *_other_faults(skill)]


def _other_faults(skill: Skill) -> Iterator[str]:
    for key, value in skill.metadata.items():
        if not isinstance(value, str):
            yield f"The metadata's {key!r} must be text, not a list or a mapping."
    prose = re.sub(r"`[^`\n]+`", "", FENCED.sub("", skill.body))
    for target in dict.fromkeys(LINK.findall(prose)):
        if not os.path.exists(skill.folder / unquote(target)):
            yield f"It links to {target}, which is not there."
