"""CUDA C++ text, and where in the user's files it stands."""

import linecache
import re
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Protocol

from harness_min.backends.errors import BuildError

_INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"([^"]+)"|<([^>]+)>)', re.MULTILINE)


@dataclass(frozen=True)
class Place:
    """A line of the user's files."""

    file: str
    line: int
    code: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Origin(Protocol):
    """Knows where in the user's files the text that a compiler saw came from."""

    def owns(self, file: str) -> bool: ...

    def place(self, file: str, line: int) -> Place: ...


@dataclass(frozen=True)
class Source:
    """A translation unit. Compilers see it as NAME, and `place` gives the user's line."""

    text: str
    options: tuple[str, ...] = ()
    file: str = "<source>"
    first_line: int = 1
    folder: Path | None = None

    NAME = "kernel.cu"

    @classmethod
    def of(cls, source: str | Path, options: tuple[str, ...], caller: FrameType) -> "Source":
        """A relative path is looked for beside the calling file, and then in the current folder."""
        if isinstance(source, Path):
            beside = Path(caller.f_code.co_filename).parent / source
            path = (beside if beside.is_file() else source).resolve()
            return cls(read_text(path), options, path.name, 1, path.parent)
        if not isinstance(source, str):
            raise TypeError(f"Expected CUDA C++ text or a Path, got {type(source).__name__}.")
        if re.fullmatch(r"[^\n;{]+\.cuh?", source):
            raise BuildError(f"{source!r} looks like a file name. Pass Path({source!r}).")
        return cls.inline(source, options, caller, "<source>")

    @classmethod
    def inline(
        cls, source: str, options: tuple[str, ...], caller: FrameType, name: str
    ) -> "Source":
        """Find a string in the caller's file. If it is not there, its lines go by `name`."""
        script = Path(caller.f_code.co_filename)
        folder = script.resolve().parent if script.is_file() else None
        first_line = _find_literal(source, linecache.getlines(str(script)))
        if first_line is None:
            return cls(source, options, name, 1, folder)
        return cls(source, options, script.name if folder else "<cell>", first_line, folder)

    def owns(self, file: str) -> bool:
        """Is this file, as a compiler names it, the source itself or one of the user's headers?"""
        headers = {str(path) for path in self.headers()}
        return Path(file).name == self.NAME or str(Path(file).resolve()) in headers

    def place(self, file: str, line: int) -> Place:
        """Turn a compiler's file and line into the user's."""
        if Path(file).name != self.NAME:
            return Place(Path(file).name, line, linecache.getline(file, line).strip())
        lines = self.text.split("\n")
        code = lines[line - 1].strip() if 0 < line <= len(lines) else ""
        return Place(self.file, line + self.first_line - 1, code)

    def include_folders(self) -> list[Path]:
        named = [Path(option[2:]) for option in self.options if option.startswith("-I")]
        return ([self.folder] if self.folder else []) + named

    def headers(self) -> dict[Path, str]:
        """Read the user's own headers: those beside the source, and in its -I folders."""
        headers: dict[Path, str] = {}
        pending = [(self.text, self.include_folders())]
        while pending:
            text, folders = pending.pop()
            for quoted, angled in _INCLUDE.findall(text):
                name = quoted or angled
                path = next((f / name for f in folders if (f / name).is_file()), None)
                if path and (path := path.resolve()) not in headers:
                    headers[path] = read_text(path)
                    pending.append((headers[path], [path.parent, *self.include_folders()]))
        return headers

    def identity(self) -> tuple[object, ...]:
        """Everything of the user's that decides a build: text, options and local headers."""
        # With their paths: a build's line table names them, and findings quote them from there.
        return self.text, self.options, tuple(self.headers().items())


def read_text(path: Path) -> str:
    """Compilers take any encoding in a comment, so bytes that are not UTF-8 are no error."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise BuildError(f"Cannot read the CUDA source {path}: {error.strerror}.") from error


def _find_literal(text: str, script: list[str]) -> int | None:
    """Return the script's line on which the string literal holding `text` starts."""
    lines = text.splitlines()
    best, best_score = None, 0
    for start in range(len(script) - len(lines) + 1):
        pairs = zip(lines, script[start:], strict=False)
        score = sum(bool(ours.strip()) and ours.strip() in theirs for ours, theirs in pairs)
        if score > best_score:
            best, best_score = start + 1, score
    # Escapes and f-string fields change some lines, so most of them matching is enough.
    return best if 2 * best_score > sum(bool(line.strip()) for line in lines) else None
