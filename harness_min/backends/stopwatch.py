"""Time one call on a GPU, from a cold L2 cache."""

import contextlib
import statistics
from collections.abc import Callable
from typing import TypeVar

import torch

from harness_min.backends import driver, internals
from harness_min.backends.errors import KernelError

T = TypeVar("T")

# About a millisecond. While the GPU spins, the host queues the call's launches, so the time
# between the two events is the GPU's and not Python's.
HEAD_START_CYCLES = 2_000_000


class Stopwatch:
    def __init__(self, device: torch.device) -> None:
        l2_bytes = torch.cuda.get_device_properties(device).L2_cache_size
        self._ballast = torch.zeros(max(2 * l2_bytes, 2**26) // 4, device=device)
        self._start = torch.cuda.Event(enable_timing=True)
        self._end = torch.cuda.Event(enable_timing=True)

    def run(self, call: Callable[[], T], prepare: Callable[[], None] = lambda: None) -> T:
        """Queue `prepare`, a cache flush and the timed `call` on the current stream."""
        stream = torch.cuda.current_stream()
        with contextlib.suppress(KernelError):  # only NVIDIA's GPUs from Ampere on can pin L2 lines
            driver.call("cuCtxResetPersistingL2Cache")
        internals.spin(HEAD_START_CYCLES)
        prepare()
        # Reading fills L2 with clean lines. Writing would leave dirty ones, and the timed call
        # would pay for evicting them.
        self._ballast.sum()
        self._start.record(stream)
        result = call()
        self._end.record(stream)
        return result

    def milliseconds(self) -> float:
        """Wait for the last `run`, and return its time."""
        self._end.synchronize()
        return float(self._start.elapsed_time(self._end))


def median_ms(device: torch.device, call: Callable[[], object]) -> float:
    """Time 30 calls after 10 to warm up. The caller holds the GPU's lock."""
    stopwatch, times = Stopwatch(device), []
    for _ in range(40):
        stopwatch.run(call)
        times.append(stopwatch.milliseconds())
    return statistics.median(times[10:])
