"""Find where the disk differs from the record, and put it right. Nothing is ever deleted."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from harness_min import atomic
from harness_min.loop.store import layout
from harness_min.loop.store.layout import Files

Instructions = Mapping[str, bytes | None]  # None: there is no such file


def read(file: Path, limit: int = -1) -> bytes | None:
    """Return a file's content, or None if it is missing, unreadable, a folder or a pipe."""
    with contextlib.suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return stream.read(limit)
    return None


def is_no_folder(place: Path) -> bool:
    """Whether a link or a file stands where a folder belongs."""
    return place.is_symlink() or (place.exists() and not place.is_dir())


def changes(root: Path, files: Files, instructions: Instructions) -> list[str]:
    """List the paths that were edited, removed or added."""
    edited = [path for path in files if not _same(_plain(root / path), files[path])]
    edited += [path for path, content in instructions.items() if read(root / path) != content]
    return sorted({*edited, *_strays(root, files)})


def enforce(root: Path, files: Files, instructions: Instructions) -> None:
    """Make the disk match. Whatever is in the way moves to a new folder, undone-*."""
    wanted = {**files, **instructions}
    aside = Aside(root)
    for path in list(_strays(root, files)):
        aside.move(path)
    changed = set(changes(root, files, instructions))
    due = {path: content for path, content in wanted.items() if path in changed}
    for path, content in due.items():
        found, parent = _plain(root / path), PurePosixPath(path).parent
        if not (root / parent).is_dir():
            aside.move(str(parent))
        if found is None or content is None or not content.startswith(found):
            aside.move(path)
    for path, content in due.items():
        folder = (root / path).parent
        if folder.parent == root / "experiments" and not folder.exists():
            _publish(folder, {p: c for p, c in files.items() if (root / p).parent == folder})
        elif content is not None and _plain(root / path) != content:
            atomic.write(root / path, content, durable=path.startswith(layout.LEDGER))
    (root / layout.PATTERNS).mkdir(exist_ok=True)


class Aside:
    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, ""

    def move(self, path: str) -> None:
        if os.path.lexists(self._root / path):
            self._folder = self._folder or tempfile.mkdtemp(prefix="undone-", dir=self._root)
            target = Path(self._folder, path)
            target.parent.mkdir(parents=True, exist_ok=True)
            (self._root / path).rename(target)


def _publish(folder: Path, files: Files) -> None:
    """Make an experiment's folder appear complete."""
    draft = folder.with_name(f".{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    for path, content in files.items():
        (draft / PurePosixPath(path).name).write_bytes(content)
    draft.rename(folder)


def _plain(file: Path) -> bytes | None:
    return None if os.path.islink(file) else read(file)


def _same(found: bytes | None, wanted: bytes) -> bool:
    """Git may have changed the line ends."""
    return found is not None and found.replace(b"\r\n", b"\n") == wanted.replace(b"\r\n", b"\n")


def _strays(root: Path, files: Files) -> Iterator[str]:
    """Yield what has no place among the records, and links or files that stand in for folders."""
    folders = {str(parent) for path in files for parent in PurePosixPath(path).parents[:-1]}
    folders.add(layout.PATTERNS)
    impostors: set[str] = set()
    for folder in sorted(folders):
        place = root / folder
        if impostors.intersection(map(str, PurePosixPath(folder).parents)):
            continue
        if is_no_folder(place):
            impostors.add(folder)
            yield folder
        elif place.exists() and folder.split("/")[0] in layout.RECORDS:
            for entry in sorted(place.iterdir()):
                path = f"{folder}/{entry.name}"
                litter = entry.name.startswith(".") or entry.name == "__pycache__"
                page = path == layout.REPORT and not entry.is_dir()
                if not (path in files or path in folders or litter or page):
                    yield path
