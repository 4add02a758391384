"""Read the C++ headers that the installed torch ships."""

import functools
import re
from collections.abc import Iterable
from pathlib import Path

import torch

from harness_min.backends.errors import SetupError

ROOT = Path(torch.__file__).parent / "include"
API = ROOT / "torch/csrc/api/include"


@functools.cache
def read(name: str) -> str:
    if not (path := find(name)):
        raise SetupError(f"torch {torch.__version__} was installed without its header {name}.")
    return path.read_text(encoding="utf-8")


def find(name: str) -> Path | None:
    return next((root / name for root in (ROOT, API) if (root / name).is_file()), None)


@functools.cache
def _operators() -> frozenset[str]:
    names = re.findall(r"#include <ATen/ops/(\w+)\.h>", read("ATen/Functions.h"))
    return frozenset(names)


def operators_among(words: Iterable[str]) -> list[str]:
    """List the headers in ATen/ops that declare any of these words, as `add` does `add_out`."""
    stems = {re.sub(r"(_symint)?(_outf?|_)?$", "", word) for word in words} | set(words)
    return sorted(stems & _operators())


def mentions(name: str, folders: Iterable[str] = ("ATen", "c10", "torch", "pybind11")) -> bool:
    """Does any header hold this name? It reads them all, so it is only for explaining an error."""
    wanted = name.encode()
    word = re.compile(rb"\b%b\b" % re.escape(wanted))
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*.*h"))
    return any(wanted in (text := path.read_bytes()) and word.search(text) for path in paths)
