"""What `check` or `bench` was asked to do."""

import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from harness_min import kernels
from harness_min.backends import devices
from harness_min.isolation import timeouts
from harness_min.judge.problem import Problem
from harness_min.judge.script import Script
from harness_min.judge.verdict import Refusal

Candidate = str | os.PathLike[str] | Script | Callable[..., Any]
DEFAULT_TIMEOUT = 300.0
MODES = {"quick": (100, 10.0), "full": (1000, 60.0)}  # timed rounds, and the seconds they may take


@dataclass(frozen=True)
class Request:
    """The arguments of `check` and `bench`, which say what each means."""

    command: str
    problem: str | os.PathLike[str]
    candidate: Candidate
    device: str
    timeout: float
    allow_library: bool
    overrides: dict[str, Any]
    seed: int
    as_declared: bool
    mode: str = "quick"
    against: list[Candidate] = field(default_factory=list)
    torch_compile: bool = False
    kernel_table: bool = False

    @property
    def isolated(self) -> bool:
        return not callable(self.candidate)

    def validate(self) -> torch.device:
        """Refuse wrong use, and choose the device."""
        if not isinstance(self.problem, str | os.PathLike):
            kind = type(self.problem).__name__
            raise Refusal("usage", f"The problem is a file or a name, not a {kind}.")
        if self.mode not in MODES:
            raise Refusal("usage", f"The mode is quick or full, not {self.mode!r}.")
        try:
            timeouts.validate(self.timeout)
            return devices.choose(str(self.device))
        except ValueError as error:
            raise Refusal("usage", str(error)) from None

    def timed_shapes(self, problem: Problem) -> list[dict[str, Any]]:
        """Return the problem's timed shapes, each once. A size that the user set stays as set."""
        shapes: list[dict[str, Any]] = []
        for shape in problem.timed_shapes:
            sizes = {name: self.overrides.get(name, value) for name, value in shape.items()}
            shapes += [sizes] * (sizes not in shapes)
        return shapes

    def other_files(self, digests: dict[str, str]) -> dict[str, str]:
        """Leave out the files that were named, and those that are gone again, as drafts are."""
        given = [self.problem, self.candidate, *self.against]
        paths = [each.path if isinstance(each, Script) else each for each in given]
        named = {os.path.realpath(path) for path in paths if isinstance(path, str | os.PathLike)}
        return {
            path: digest
            for path, digest in sorted(digests.items())
            if os.path.isfile(path) and os.path.realpath(path) not in named
        }

    def repeat(self) -> str:
        """Say how to ask for the same again."""
        if not self.isolated:
            return f"call {self.command}() again with seed={self.seed}"
        files = [display_name(self.problem), display_name(self.candidate)]
        words = ["harness-min", self.command, *files, "--seed", str(self.seed)]
        words += ["--device", str(self.device)] * (self.device != "auto")
        words += ["--allow-library"] * self.allow_library
        words += ["--as-declared"] * self.as_declared
        words += ["--mode", self.mode] * (self.mode != "quick")
        words += ["--timeout", str(self.timeout)] * (self.timeout != DEFAULT_TIMEOUT)
        for name, value in self.overrides.items():
            words += ["--set", f"{name}={value!r}"]
        return shlex.join(words)


def read_candidate(candidate: Candidate) -> Any:
    if callable(candidate) or isinstance(candidate, Script):
        return candidate
    if not isinstance(candidate, str | os.PathLike):
        kind = type(candidate).__name__
        raise Refusal("usage", f"A candidate is a file, function or module, not a {kind}.")
    path = Path(candidate)
    if not path.exists() and not path.is_absolute() and (kernels.ROOT / path).is_file():
        path = kernels.ROOT / path
    if path.suffix == ".cu":
        raise Refusal(
            "usage",
            "A candidate is a Python file. Write one whose ModelNew launches the kernels of "
            f"cuda.compile(Path({path.name!r})).",
        )
    return Script.read(path, "candidate")


def display_name(thing: Any) -> str:
    """Name a file as briefly as will still find it, and anything else by its Python name."""
    if isinstance(thing, Script):
        return thing.name
    if not isinstance(thing, str | os.PathLike):
        return str(getattr(thing, "__name__", type(thing).__name__))
    path = Path(thing)
    for base in (kernels.ROOT, Path.cwd()):
        if path.is_relative_to(base):
            path = path.relative_to(base)
            return str(path.parent if base == kernels.ROOT and path.name == "model.py" else path)
    return str(path)
