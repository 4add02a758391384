"""Each skill's page, and their index, from the files that agents read."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from docs.theme.pages.context import Context, log
from docs.theme.pages.text import element, grid, outside_code, title_of
from harness_min.skills.catalog import Skill, SkillError, load
from harness_min.tables import plain

INDEX = "skills/index.md"
GROUPS = ("process", "tier", "operator")


def path(skill: Skill) -> str:
    return f"skills/{skill.name}.md"


class Skills:
    """A skill is English everywhere. Another language gives it a title and an introduction."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._groups: dict[str, list[Skill]] = {group: [] for group in GROUPS}
        self._translated: dict[str, dict[str, str]] = {}
        if (file := context.theme / f"skills.{context.lang}.yml").is_file():
            self._translated = yaml.safe_load(file.read_text(encoding="utf-8"))
        for source in sorted((context.root / "skills").glob("*/SKILL.md")):
            try:
                self._add(load(source.parent))
            except SkillError as error:
                log.warning(error)
        self._groups = {group: listed for group, listed in self._groups.items() if listed}

    def _add(self, skill: Skill) -> None:
        if skill.metadata.get("group") not in GROUPS or not skill.body.startswith("# "):
            raise SkillError(f"{skill.name} needs a `# Title`, and a metadata.group in {GROUPS}.")
        if self._context.lang != "en" and skill.name not in self._translated:
            raise SkillError(f"skills.{self._context.lang}.yml does not introduce {skill.name}.")
        self._groups[skill.metadata["group"]].append(skill)

    def navigation(self) -> list[Any]:
        groups = [
            {self._context.say(f"skills_{group}"): [path(skill) for skill in listed]}
            for group, listed in self._groups.items()
        ]
        return groups and [INDEX, *groups]

    def pages(self) -> dict[str, str]:
        every = [skill for listed in self._groups.values() for skill in listed]
        made = {path(skill): self._page(skill, every) for skill in every}
        return made and made | {INDEX: self._index()}

    def _index(self) -> str:
        say = self._context.say
        parts = [f"# {say('skills')}", say("skills_intro")]
        for group, listed in self._groups.items():
            rows = [(f"[`{skill.name}`]({skill.name}.md)", self._about(skill)) for skill in listed]
            parts += [f"## {say(f'skills_{group}')}"]
            parts += [grid(self._context.words["skill_columns"], rows)]
        return "\n\n".join(parts) + "\n"

    def _about(self, skill: Skill) -> str:
        return plain(self._translated.get(skill.name, {}).get("about", skill.description))

    def _page(self, skill: Skill, every: Sequence[Skill]) -> str:
        title = self._translated.get(skill.name, {}).get("title") or title_of(skill.body)
        body = outside_code(skill.body.partition("\n")[2], _without_markers)
        others = "|".join(re.escape(other.name) for other in every if other is not skill)
        # A skill names another in backticks. One match for each fence keeps code out of it.
        body = re.sub(
            rf"(?ms)^```.*?^```$|(?<!problem )`({others})`",
            lambda found: f"[{found[0]}]({found[1]}.md)" if found[1] else found[0],
            body,
        )
        parts = [f"# {title}", self._about(skill), self._context.say("skill_is", name=skill.name)]
        return "\n\n".join([*parts, element('div[lang="en"]', body)]) + "\n"


def _without_markers(markdown: str) -> str:
    return re.sub(r"<!-- (generated: .*|end) -->\n?", "", markdown)
