"""What one call of a compiled model did, as plain data."""

from dataclasses import dataclass
from typing import Any


@dataclass
class CapturedLaunch:
    kernel: str  # its name in the wrapper
    grid: list[int]
    parameters: list[str | None]  # for each of the wrapper's arguments; None if only for the grid
    keywords: dict[str, Any]  # block sizes, warps, stages and compiler options
    by_name: bool = False  # a constant stands among the parameters, so their order does not do


@dataclass
class Capture:
    wrapper: str  # the module that Inductor wrote: the kernels, and the function that calls them
    helpers: str  # the source of Inductor's triton_helpers
    launches: list[CapturedLaunch]
    inputs: list[str]  # the names that forward() gives its arguments
    arguments: list[str | None]  # the wrapper's arguments, in terms of those and of `self`
    result: str | None  # what forward() returns, in terms of the wrapper's `outputs`
