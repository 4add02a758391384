"""Time a whole model as its user sees it: by the wall clock, with the host's work included."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch

from harness_min.backends import devices

WARM_UP = 3  # torch.compile builds in the first call, and records its CUDA graphs in the second
ROUNDS = 15

Prepare = Callable[[], Callable[[], object]]


@dataclass
class Timed:
    name: str
    ms: float
    peak_bytes: int


def interleaved(sides: Mapping[str, Prepare], device: torch.device) -> list[Timed]:
    """Take each side's median, with the sides in turn. Each returns the work, ready to be done."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    peaks = {}
    with devices.exclusive(device):
        for _ in range(WARM_UP + ROUNDS):
            for name, prepare in sides.items():
                work = prepare()
                torch.cuda.synchronize(device)
                torch.cuda.reset_peak_memory_stats(device)
                start = time.perf_counter()
                work()
                torch.cuda.synchronize(device)
                times[name].append(1000 * (time.perf_counter() - start))
                peaks[name] = torch.cuda.max_memory_allocated(device)
    return [Timed(name, statistics.median(times[name][WARM_UP:]), peaks[name]) for name in sides]
