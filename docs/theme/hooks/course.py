"""The chapters and exercises that the checkout holds."""

import re
from dataclasses import dataclass
from pathlib import Path

from mkdocs.exceptions import PluginError
from nbformat import NotebookNode

from docs.theme.hooks.context import Context, log
from docs.theme.hooks.recordings import Run
from docs.theme.hooks.text import title_of
from docs.theme.recording import notebooks
from harness_min.course import catalog


@dataclass
class Chapter:
    name: str
    title: str
    cells: list[NotebookNode]  # the code, and one language's prose
    run: Run

    @property
    def number(self) -> int:
        return int(self.name[:2])

    @property
    def page(self) -> str:
        return f"chapters/{self.name}.md"


class Course:
    def __init__(self, context: Context) -> None:
        found = notebooks.chapters(context.root)
        self.chapters = {path.stem: _chapter(path, context.lang) for path in found}
        self.exercises: list[catalog.Exercise] = []
        for folder in catalog.folders(context.root):
            try:
                self.exercises.append(catalog.load(folder))
            except catalog.CatalogError as error:
                log.warning(error)
        self.exercises.sort(key=catalog.position)

    def chapter(self, number: int) -> Chapter | None:
        return next((c for c in self.chapters.values() if c.number == number), None)

    def exercises_by_chapter(self) -> dict[int, list[catalog.Exercise]]:
        groups: dict[int, list[catalog.Exercise]] = {}
        for exercise in self.exercises:
            groups.setdefault(exercise.chapter, []).append(exercise)
        return groups


def _chapter(path: Path, lang: str) -> Chapter:
    others = set(catalog.LANGUAGES) - {lang}
    cells = [
        cell
        for cell in notebooks.read(path).cells
        if cell.cell_type != "raw" and not others & set(cell.metadata.get("tags", []))
    ]
    title = title_of(next((c.source for c in cells if c.cell_type == "markdown"), ""))
    if title is None:
        log.warning(f"notebooks/{path.name}: its first {lang} cell has no `# Title`")
    try:
        run = Run.load(path)
    except ValueError as error:
        raise PluginError(f"The recording of {path.stem} cannot be read: {error}") from error
    return Chapter(path.stem, re.sub(r"^\d+\. +", "", title or path.stem), cells, run)
