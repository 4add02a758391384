"""Find out, on the CPU runner, how much of an output one thread writes by itself.

A launch's shape does not tell: all but one of a million threads may return at once.
"""

from dataclasses import replace
from typing import Any
from unittest import mock

import torch

from harness_min import cuda
from harness_min.backends.arguments import Geometry
from harness_min.backends.cpu import CpuProgram

_launch = CpuProgram.launch
_ONE = (1, 1, 1)


def bytes_written_alone(model: torch.nn.Module, x: torch.Tensor, harmless: int) -> int:
    """Add up, over the launches of `model(x)`, what one thread writes with no help.

    A launch that may have up to `harmless` such bytes is counted without a closer look.
    """
    total = 0

    def counting(program: CpuProgram, kernel: str, geometry: Geometry, *arguments: Any) -> None:
        nonlocal total
        alone = _lone_stores(program, kernel, geometry, *arguments)
        if alone > harmless and (geometry.grid, geometry.block) != (_ONE, _ONE):
            # Many warps may each have one lane at work, as in blocks of one thread. Then the
            # first thread has a small share. If it has none, the work was left to another.
            alone = _first_thread_stores(program, kernel, geometry, *arguments) or alone
        total += alone

    with mock.patch.object(CpuProgram, "launch", counting):
        model(x)
    return total


def _lone_stores(program: CpuProgram, kernel: str, geometry: Geometry, *arguments: Any) -> int:
    """Launch, and count the bytes of the stores in which a warp writes only one address."""
    with cuda.model_memory() as report:
        _launch(program, kernel, geometry, *arguments)
    return sum(
        site.requests * site.width
        for site in report.sites
        if (site.space, site.kind) == ("global", "store") and len(set(site.pattern) - {None}) == 1
    )


def _first_thread_stores(
    program: CpuProgram, kernel: str, geometry: Geometry, *arguments: Any
) -> int:
    """Run only the first thread. It is told of the whole launch, so a loop keeps its stride."""
    sizes = f"#define gridDim (dim3{geometry.grid})\n#define blockDim (dim3{geometry.block})\n"
    told = CpuProgram(replace(program._source, text=sizes + program._source.text))
    return _lone_stores(told, kernel, replace(geometry, grid=_ONE, block=_ONE), *arguments)
