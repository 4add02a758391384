"""The candidate on disk: everything in solution/ but the problem. Paths are relative to that."""

import ast
import contextlib
import itertools
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from harness_min import atomic, companions
from harness_min.loop.store import guard, layout
from harness_min.loop.store.layout import Files, Links, WorkspaceError

# Every experiment stores a whole copy. Source files and small tables stay far below these limits;
# a profiler's report or a virtual environment does not.
MOST_BYTES, MOST_FILES = 8 * 2**20, 500
# What editors, Python and the system leave behind, dot files such as .env, and names that the
# ledger cannot hold.
_LITTER = re.compile(r"\..*|__pycache__|.*\.pyc|.*~|#.*#|Thumbs\.db|.*\\.*", re.DOTALL)


@dataclass
class Solution:
    root: Path
    frozen: Files

    def read(self) -> tuple[Files, list[str]]:
        """Return the candidate, and the files that do not fit in it, which nothing touches."""
        sizes = {}
        for path in self._paths():
            with contextlib.suppress(OSError):
                if self._file(path).is_file():
                    sizes[path] = self._file(path).stat().st_size
        files, left_out, room = {layout.MAIN: b""}, [], MOST_BYTES
        for path in sorted(sizes, key=lambda path: (path != layout.MAIN, sizes[path], path)):
            fits = sizes[path] <= room and len(files) < MOST_FILES
            if fits and (content := guard.read(self._file(path))) is not None:
                files[path], room = content, room - len(content)
            else:
                left_out.append(path)
        return {path: files[path] for path in (layout.MAIN, *sorted(files))}, left_out

    def links(self) -> Links:
        """The links to write through, by their paths in the workspace. None leads to a record."""
        return {
            f"{layout.SOLUTION}/{path}": target
            for path in self._paths()
            if (target := guard.target_of(self._file(path))) and not self._is_record(path)
        }

    def write(self, wanted: Files, links: Links, aside: guard.Aside) -> None:
        """Make `wanted` the candidate. The caller has kept the present one.

        The `links` stay, or come back, and are written through. Any other link is removed first,
        so that an agent cannot have the harness write elsewhere.
        """
        found, _ = self.read()
        for path in self._paths():
            file = self._file(path)
            if guard.target_of(file) not in (None, links.get(f"{layout.SOLUTION}/{path}")):
                if not self._behind_link(path):
                    file.unlink()
        for path in found.keys() - wanted.keys():
            if self._file(path).is_file() and not self._behind_link(path):
                self._remove(path)
        for path, content in wanted.items():
            file, name = self._file(path), f"{layout.SOLUTION}/{path}"
            for parent in reversed(PurePosixPath(name).parents[:-1]):
                if os.path.lexists(self.root / parent) and not (self.root / parent).is_dir():
                    aside.move(str(parent))
            unread = path not in found or (not found[path] and guard.read(file) != b"")
            if file.exists() and unread:
                aside.move(name)
            if name in links and not os.path.islink(file):
                file.unlink(missing_ok=True)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.symlink_to(links[name])
            if guard.read(file) != content:
                atomic.write(file.resolve(), content)

    def _remove(self, path: str) -> None:
        self._file(path).unlink()
        with contextlib.suppress(OSError):  # up to the first folder that holds something else
            for parent in PurePosixPath(path).parents[:-1]:
                self._file(str(parent)).rmdir()

    def _paths(self) -> list[str]:
        # Reading stops well past the limit, so that a link to a huge tree costs little.
        return list(itertools.islice(self._walk(), 20 * MOST_FILES))

    def _walk(self) -> Iterator[str]:
        top = self._file("")
        for folder, folders, files in os.walk(top, followlinks=True):
            here, within = Path(folder).resolve(), Path(folder).relative_to(top)
            for name in sorted(folders + files):
                path = (within / name).as_posix()
                ours = not _LITTER.fullmatch(name) and path not in self.frozen
                if ours:
                    yield path
                if name in folders:
                    circular = here.is_relative_to((here / name).resolve())
                    if not ours or circular or path == layout.MAIN or self._is_record(path):
                        folders.remove(name)

    def _file(self, path: str) -> Path:
        return self.root / layout.SOLUTION / path

    def _behind_link(self, path: str) -> bool:
        return any(self._file(str(p)).is_symlink() for p in PurePosixPath(path).parents[:-1])

    def _is_record(self, path: str) -> bool:
        records = [*(self.root / name for name in layout.RECORDS), *map(self._file, self.frozen)]
        return any(map(Path(os.path.realpath(self._file(path))).is_relative_to, records))


def beside(script: Path) -> Files:
    """The files that a script needs from its folder, to copy into a workspace with it."""
    found, room = Files(), MOST_BYTES
    for file in companions.find(script):
        room -= file.stat().st_size
        if room < 0 or len(found) >= MOST_FILES:
            raise WorkspaceError(
                f"{script.name} uses too much to copy into a workspace, counting {file}. The limit "
                f"is {MOST_BYTES >> 20} MiB in {MOST_FILES} files. Name large data by its absolute "
                "path."
            )
        found[file.relative_to(script.parent).as_posix()] = file.read_bytes()
    return dict(sorted(found.items()))


def same_text(one: Files, other: Files) -> bool:
    """Whether two candidates differ at most as a checkout by Git can."""
    return one.keys() == other.keys() and all(guard.same(one[path], other[path]) for path in one)


def same_code(one: Files, other: Files) -> bool:
    """Whether two candidates differ at most in the comments and the layout of their Python."""
    return one.keys() == other.keys() and all(
        guard.same(one[path], other[path])
        or (path.endswith(".py") and _same_syntax(one[path], other[path]))
        for path in one
    )


def _same_syntax(one: bytes, other: bytes) -> bool:
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.dump(ast.parse(one)) == ast.dump(ast.parse(other))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return False
