"""Find where the disk differs from the record, and put it right. Nothing is ever deleted."""

import codecs
import contextlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath

from harness_min import atomic, credentials
from harness_min.loop import text
from harness_min.loop.store import layout
from harness_min.loop.store.layout import Files, Links
from harness_min.loop.store.ledger import from_text, to_text

Instructions = Mapping[str, bytes | None]  # None: there is no such file


class Aside:
    """A new folder, undone-*, for whatever is in the way. Leaving the block says what it got."""

    def __init__(self, root: Path, say: text.Say, mask: credentials.Mask) -> None:
        self._root, self._say, self._mask, self._folder = root, say, mask, ""
        self._paths: list[str] = []

    def move(self, path: str) -> None:
        if os.path.lexists(self._root / path):
            shutil.move(self._root / path, self._place(path))

    def keep(self, path: str, content: bytes) -> None:
        atomic.write(self._place(path), content)

    def _place(self, path: str) -> Path:
        self._folder = self._folder or tempfile.mkdtemp(prefix="undone-", dir=self._root)
        self._paths.append(path)
        target = Path(self._folder, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    def __enter__(self) -> "Aside":
        return self

    def __exit__(self, *_: object) -> None:
        if self._paths:
            for file in Path(self._folder).rglob("*"):
                content = to_text(_plain(file) or b"")
                if (masked := self._mask.code(content)) != content:
                    atomic.write(file, from_text(masked))
            self._say(f"Set aside in {self._folder}: {text.listed(self._paths)}.")


def read(file: Path) -> bytes | None:
    """Return a file's content, or None if it is missing, unreadable, a folder or a pipe."""
    with contextlib.suppress(OSError):
        if file.is_file():
            return file.read_bytes()
    return None


def same(found: bytes | None, wanted: bytes | None) -> bool:
    """Git, an editor or a commit hook may have changed a BOM, or what lines end in."""
    if found is None or wanted is None:
        return found is wanted
    return found == wanted or _bare(found) == _bare(wanted)


def begins(wanted: bytes, found: bytes | None) -> bool:
    """Whether a file only lacks what has been appended to it since."""
    return found is not None and _bare(wanted).startswith(_bare(found))


def is_no_folder(place: Path) -> bool:
    """Whether a link or a file stands where a folder belongs."""
    return place.is_symlink() or (place.exists() and not place.is_dir())


def changes(root: Path, files: Files, instructions: Instructions) -> list[str]:
    """List the paths that were edited, removed or added."""
    edited = [path for path in files if not same(_plain(root / path), files[path])]
    edited += [path for path, content in instructions.items() if read(root / path) != content]
    return sorted({*edited, *_strays(root, files)})


def enforce(root: Path, files: Files, spared: Collection[str], aside: Aside) -> None:
    """Make the disk match the record, but for the paths in `spared`."""
    for path in list(_strays(root, files)):
        if path not in spared:
            aside.move(path)
    wrong = {path for path in changes(root, files, {}) if path not in spared}
    for path, content in files.items():  # the ledger first
        folder = "/".join(path.split("/")[:2])
        if path not in wrong or _plain(root / path) == content:
            continue
        if is_experiment(folder) and not (root / folder).exists():
            due = {path: files[path] for path in files.keys() & wrong}
            _publish(root / folder, layout.below(due, folder))
            continue
        if not begins(content, _plain(root / path)):
            aside.move(path)
        atomic.write(root / path, content, durable=path.startswith(layout.LEDGER))
    (root / layout.PATTERNS).mkdir(exist_ok=True)


def put_back(root: Path, instructions: Instructions, links: Links, aside: Aside) -> None:
    """Give the instructions their content again. One that was a link stays a link."""
    for path, content in instructions.items():
        file = root / path
        if (found := read(file)) == content:
            continue
        if not file.parent.is_dir():
            aside.move(str(PurePosixPath(path).parent))
        if path not in links or target_of(file) != links[path]:
            aside.move(path)
        elif found is not None:
            aside.keep(path, found)
        if path in links and not file.is_symlink():
            file.parent.mkdir(exist_ok=True)
            file.symlink_to(links[path])
        if content is not None:
            atomic.write(file.resolve(), content)
        elif path in links:
            file.resolve().unlink(missing_ok=True)


def target_of(file: Path) -> str | None:
    return os.readlink(file) if file.is_symlink() else None


def is_experiment(path: str) -> bool:
    top, _, name = path.partition("/")
    return top == "experiments" and name.isdigit()


def _publish(folder: Path, files: Files) -> None:
    """Make an experiment's folder appear complete."""
    draft = folder.with_name(f".{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    for path, content in files.items():
        atomic.write(draft / path, content)
    draft.rename(folder)


def _plain(file: Path) -> bytes | None:
    return None if os.path.islink(file) else read(file)


def _bare(content: bytes) -> bytes:
    lines = content.removeprefix(codecs.BOM_UTF8).rstrip().splitlines()
    return b"\n".join(line.rstrip() for line in lines)


def folders(files: Files) -> set[str]:
    """The folders of the record, at every depth."""
    nearest = {PurePosixPath(folder) for folder in {os.path.dirname(path) for path in files}}
    return {str(p) for folder in nearest for p in (folder, *folder.parents[:-1])} | {
        layout.PATTERNS
    }


def _strays(root: Path, files: Files) -> Iterator[str]:
    """Yield what has no place among the records, and links or files that stand in for folders."""
    expected = folders(files)
    impostors: set[str] = set()
    for folder in sorted(expected):
        place = root / folder
        if any(folder.startswith(f"{impostor}/") for impostor in impostors):
            continue
        if is_no_folder(place):
            impostors.add(folder)
            yield folder
        elif place.exists() and folder.split("/")[0] in layout.RECORDS:
            for name in sorted(os.listdir(place)):
                path = f"{folder}/{name}"
                litter = name.startswith(".") or name == "__pycache__"
                page = path == layout.REPORT and not (root / path).is_dir()
                if not (path in files or path in expected or litter or page):
                    yield path
