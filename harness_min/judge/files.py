"""Note the files that a problem or a candidate imports or reads, so that a verdict can go stale.

Python reports every `open` to its audit hooks. Installed packages and caches are left out.
"""

import contextlib
import contextvars
import functools
import hashlib
import importlib.util
import json
import os
import re
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness_min.backends import cache

Note = Callable[[str, str], object]  # takes a file's path, and the SHA-256 of its contents

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/lib", "/usr/share", "/usr/local/cuda")
_CACHE_VARIABLES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR")
_CACHE_FOLDER = re.compile(r"/(\.triton|torchinductor_[^/]*|torch_extensions)/")
_SOURCES = (".py", ".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp")
_INCLUDE = re.compile(rb'#\s*include\s*\\?"([^"\\\n]+)')


class _Recorder:
    def __init__(self, note: Note) -> None:
        self._note, self._seen = note, set[str]()

    def opened(self, name: str, reading: bool) -> None:
        path = os.path.abspath(name)
        if path.endswith(".pyc"):
            with contextlib.suppress(ValueError):
                path = importlib.util.source_from_cache(path)
        if path in self._seen:  # also what keeps the reads below from coming back here
            return
        self._seen.add(path)  # a file that is written first is no input
        if reading and _is_users(path) and os.path.isfile(path):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                self._note(path, hashlib.file_digest(file, "sha256").hexdigest())
                if path.endswith(_SOURCES):  # a compiler will read these, unseen by Python
                    file.seek(0)
                    for header in _INCLUDE.findall(file.read()):
                        self.opened(os.path.join(os.path.dirname(path), os.fsdecode(header)), True)


_in_this_thread: contextvars.ContextVar[_Recorder | None] = contextvars.ContextVar(
    "recorder", default=None
)
# Modules that an earlier run loaded, and that a later one may use without opening them again.
_imported: dict[str, str] = {}


@contextlib.contextmanager
def recording(found: dict[str, str]) -> Iterator[None]:
    """Add to `found` what this thread reads. This is for the judge's own process."""
    _listen_in_threads()
    recorder, known = _Recorder(found.__setitem__), set(sys.modules)
    token = _in_this_thread.set(recorder)
    try:
        yield
    finally:
        _in_this_thread.reset(token)
        found |= _imported
        for name in set(sys.modules) - known:
            origin = getattr(getattr(sys.modules.get(name), "__spec__", None), "origin", None)
            if origin in found:
                _imported[origin] = found[origin]


def record_into(journal: Path, script: Path) -> None:
    """From now on, list in a file what this process reads. That list survives a crash."""
    lines = journal.open("a", buffering=1)
    recorder = _Recorder(lambda *entry: print(json.dumps(entry), file=lines))
    _listen(lambda: recorder)
    recorder.opened(str(script), reading=True)


def recorded_in(journal: Path) -> dict[str, str]:
    found = {}
    with contextlib.suppress(OSError, ValueError, TypeError), journal.open("rb") as lines:
        for line in lines:
            path, digest = json.loads(line)
            found[str(path)] = str(digest)
    return found


def sources_in(journal: Path) -> list[str]:
    """Return the text of each source file that a journal lists."""
    texts = []
    for path in recorded_in(journal):
        if path.endswith(_SOURCES) and os.path.isfile(path):
            with contextlib.suppress(OSError):
                texts.append(Path(path).read_text(errors="replace"))
    return texts


def _is_users(path: str) -> bool:
    """Whether a file is no part of the system, of an installed package, or of a build cache."""
    caches = [os.path.abspath(cache.home()), *filter(None, map(os.environ.get, _CACHE_VARIABLES))]
    elsewhere = tuple(os.path.join(folder, "") for folder in (*_installed(), *caches))
    return not path.startswith(elsewhere) and not _CACHE_FOLDER.search(path)


@functools.cache
def _installed() -> list[str]:
    python = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    packages = [*site.getsitepackages(), site.getusersitepackages(), str(Path(__file__).parents[1])]
    return [*_SYSTEM, *python, *packages]


@functools.cache  # a hook can never be removed, so there is one for all runs
def _listen_in_threads() -> None:
    _listen(_in_this_thread.get)


def _listen(current: Callable[[], _Recorder | None]) -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (recorder := current()) and not isinstance(arguments[0], int):
            name, _, flags = arguments
            recorder.opened(os.fsdecode(name), not flags & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC))

    _installed()  # now, since it may import
    sys.addaudithook(hook)
