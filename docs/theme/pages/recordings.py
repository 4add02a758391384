"""A chapter's recording: its values, its outputs, and whether they still match the code."""

import difflib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import nbformat
from nbformat import NotebookNode

from docs.theme.recording import fingerprint, notebooks
from harness_min.course.recorded import Recording


@dataclass
class Run:
    state: Literal["fresh", "stale", "missing"]
    about: dict[str, Any] = field(default_factory=dict)  # gpu, date, versions and label
    values: dict[str, Any] = field(default_factory=dict)
    cells: list[NotebookNode] = field(default_factory=list)

    @classmethod
    def load(cls, chapter: Path) -> "Run":
        if notebooks.recorded_run(chapter) is None:
            return cls("missing")
        recording = Recording.load(chapter.stem, notebooks.values_path(chapter).parent)
        return cls(
            "stale" if notebooks.is_stale(chapter) else "fresh",
            {name: getattr(recording, name) for name in ("gpu", "date", "versions", "label")},
            recording.values,
            notebooks.code_cells(nbformat.read(notebooks.outputs_path(chapter), 4)),
        )

    @property
    def names(self) -> dict[str, Any]:
        return self.about | self.values

    def match(self, cells: list[NotebookNode]) -> list[NotebookNode | None]:
        """Find each code cell's recorded twin. A cell whose code has changed has none."""
        if self.state == "fresh":
            return list(self.cells)
        old, new = ([fingerprint.of_cell(c.source) for c in side] for side in (self.cells, cells))
        twins: list[NotebookNode | None] = [None] * len(cells)
        for i, j, size in difflib.SequenceMatcher(None, old, new, False).get_matching_blocks():
            twins[j : j + size] = self.cells[i : i + size]
        return twins
