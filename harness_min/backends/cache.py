"""The on-disk cache of builds. Deleting it is always safe."""

import hashlib
import os
from pathlib import Path

from harness_min.backends.errors import SetupError


def home() -> Path:
    """Return HARNESS_MIN_CACHE, or else ~/.cache/harness_min."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return Path(os.environ.get("HARNESS_MIN_CACHE") or caches / "harness_min")


def directory(kind: str) -> Path:
    """Return the folder for one kind of entry."""
    path = home() / kind
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(
            f"Cannot create the build cache {path}: {error.strerror}. "
            "Set HARNESS_MIN_CACHE to a folder that you can write to."
        ) from error
    return path


def key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
