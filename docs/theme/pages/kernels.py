"""A page for every file of the kernel library, and one for each operator. Nothing is imported."""

import ast
import difflib
import itertools
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from docs.theme.pages.context import Context, PageError
from docs.theme.pages.text import element, fenced, folded, grid, link, sentence
from harness_min.kernels import ENTRY_POINT

INDEX = "kernels/index.md"
PROBLEM = "model.py"
_LANGUAGES = {".py": "python", ".cu": "cuda", ".cuh": "cuda", ".h": "cuda"}
_RUNG = re.compile(r"([a-z]+)_(\d+)_")
_UNSEARCHED = 'section[data-search-exclude="true"]'  # so much code would swamp the lessons


@dataclass(frozen=True)
class Source:
    file: Path

    @property
    def folder(self) -> str:
        return self.file.parent.name

    @property
    def name(self) -> str:
        return f"{self.folder}/{self.file.name}"

    @property
    def page(self) -> str:
        stem = self.file.name.removesuffix(".py").replace(".", "_")
        return f"kernels/{self.folder}/{'index' if self.file.name == PROBLEM else stem}.md"

    @property
    def rung(self) -> tuple[str, int] | None:
        """Its ladder, which is a language, and its place on it."""
        found = _RUNG.match(self.file.name)
        return (found[1], int(found[2])) if found else None

    @cached_property
    def text(self) -> str:
        return self.file.read_text(encoding="utf-8-sig")

    @cached_property
    def about(self) -> str:
        """The first paragraph of its docstring, or of a header's opening comment."""
        if self.file.suffix != ".py":
            opening = itertools.takewhile(lambda line: line[:3] == "// ", self.text.splitlines())
            return " ".join(line[3:] for line in opening)
        try:
            return (ast.get_docstring(ast.parse(self.text)) or "").partition("\n\n")[0]
        except SyntaxError as error:
            raise PageError(f"harness_min/kernels/{self.name}: {error}") from error


def folder_page(folder: str) -> str:
    return f"kernels/{folder}/index.md"


class Kernels:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._translated: dict[str, str] = {}
        if (file := context.theme / f"kernels.{context.lang}.yml").is_file():
            self._translated = yaml.safe_load(file.read_text(encoding="utf-8"))
        files = (context.root / "harness_min" / "kernels").glob("*/[!_.]*")
        found = [Source(file) for file in files if file.suffix in _LANGUAGES]
        found.sort(key=lambda s: (s.folder, not s.rung, s.rung or (), s.name))
        self.sources = {source.name: source for source in found}
        self.folders: dict[str, list[Source]] = {source.folder: [] for source in found}
        for source in found:
            if source.file.name != PROBLEM:
                self.folders[source.folder].append(source)

    def navigation(self) -> list[Any]:
        folders = [
            {folder: [folder_page(folder), *({s.file.name: s.page} for s in listed)]}
            for folder, listed in self.folders.items()
        ]
        return folders and [INDEX, {self._context.say("operators"): folders}]

    def pages(self) -> dict[str, str]:
        made = {folder_page(folder): self._folder(folder) for folder in self.folders}
        made |= {s.page: self._file(s) for listed in self.folders.values() for s in listed}
        return made and made | {INDEX: self._index()}

    def _index(self) -> str:
        say, rows = self._context.say, []
        for folder, listed in self.folders.items():
            name = link(f"`{folder}`", folder_page(folder), INDEX)
            rows.append((name, self._about_folder(folder), str(len(listed))))
        table = grid(self._context.words["operator_columns"], rows, (False, False, True))
        return "\n\n".join([f"# {say('kernels')}", say("kernels_intro"), table])

    def _folder(self, folder: str) -> str:
        page = folder_page(folder)
        rows = [
            (link(f"`{s.file.name}`", s.page, page), self._about(s)) for s in self.folders[folder]
        ]
        parts = [f"# `{folder}`", self._about_folder(folder)]
        parts.append(grid(self._context.words["kernel_columns"], rows))
        if problem := self.sources.get(f"{folder}/{PROBLEM}"):
            parts += [f"## {self._context.say('problem')}", _listing(problem)]
        return "\n\n".join(parts)

    def _file(self, source: Source) -> str:
        say, page = self._context.say, source.page
        ladder = [s for s in self.folders[source.folder] if _same_ladder(s, source)]
        place = ladder.index(source) if ladder else 0
        below, above = ladder[max(place - 1, 0) : place], ladder[place + 1 : place + 2]

        facts = [link(source.folder, folder_page(source.folder), page)]
        if source.rung:
            language = {"cuda": "CUDA"}.get(source.rung[0], source.rung[0].title())
            rung = say("rung", number=place + 1, count=len(ladder), ladder=language)
            facts.append(f"<span>{rung}</span>")
        facts += [link(say("rung_below"), s.page, page) for s in below]
        facts += [link(say("rung_above"), s.page, page) for s in above]
        parts = [f"# `{source.name}`", " ".join(facts) + "\n{ .facts }", self._about(source)]
        if source.file.name == ENTRY_POINT:
            parts.append(say("entry_point"))
        if source.rung or source.file.name == ENTRY_POINT:
            command = f"harness-min bench {source.folder} {source.name}"
            parts += [say("try_kernel"), fenced(command, "sh")]
        if used := [link(f"`{s.name}`", s.page, page) for s in self._used_by(source)]:
            parts.append(say("kernel_uses", files=say("comma").join(used)))
        for lower in below:
            parts += [f"## {say('kernel_change')}", self._change(lower, source)]
        parts += [f"## {say('kernel_source')}", _listing(source)]
        return "\n\n".join(["---\nhide: [toc]\n---", *parts])  # the code needs the width

    def _change(self, lower: Source, source: Source) -> str:
        old, new = lower.text.splitlines(), source.text.splitlines()
        lines = list(difflib.unified_diff(old, new, lower.name, source.name, n=2, lineterm=""))
        change = fenced("\n".join(lines), "diff")
        if len(lines) > len(new):  # mostly rewritten, so that the file itself reads better
            return folded("abstract", self._context.say("kernel_rewritten"), change, searched=False)
        return element(_UNSEARCHED, change)

    def _used_by(self, source: Source) -> list[Source]:
        """The library's other files that it imports, includes or loads by name."""
        named = set(re.findall(r"\w+/\w+\.\w+", source.text))
        for header in re.findall(r'#include "([\w.]+)"', source.text):
            named |= {f"{folder}/{header}" for folder in (source.folder, "shared")}
        for node in ast.walk(ast.parse(source.text if source.file.suffix == ".py" else "")):
            if isinstance(node, ast.ImportFrom):
                module = (node.module or "").removeprefix("harness_min.kernels.").replace(".", "/")
                named |= {f"{module}.py", *(f"{module}/{alias.name}.py" for alias in node.names)}
        return [s for name, s in self.sources.items() if name in named and s != source]

    def _about(self, source: Source) -> str:
        if translated := self._translated.get(source.name):
            return sentence(translated)
        text = sentence(source.about)
        return text if self._context.lang == "en" else f'<span lang="en">{text}</span>'

    def _about_folder(self, folder: str) -> str:
        problem = self.sources.get(f"{folder}/{PROBLEM}")
        return self._about(problem) if problem else self._context.say("kernels_shared")


def _same_ladder(one: Source, other: Source) -> bool:
    return bool(one.rung and other.rung and one.rung[0] == other.rung[0])


def _listing(source: Source) -> str:
    title = f"harness_min/kernels/{source.name}"
    return element(_UNSEARCHED, fenced(source.text, _LANGUAGES[source.file.suffix], title))
