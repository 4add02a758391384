"""What Triton's runtime is told when it asks which GPU is there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import torch
from triton.backends import backends
from triton.backends.compiler import GPUTarget

from harness_min.backends import stand_in
from harness_min.backends.errors import Unsupported
from harness_min.backends.stand_in import PROPERTIES


def target_named(name: str) -> Any:
    if name.startswith("gfx"):
        return GPUTarget("hip", name, 64)
    return GPUTarget("cuda", int(name.removeprefix("sm_")), 32)


class Driver(stand_in.StandIn):
    def __init__(self) -> None:
        self._targets = [target_named("sm_90" if "nvidia" in backends else "gfx942")]
        self._current = 0
        self.utils = self

    @contextmanager
    def aimed_at(self, name: str) -> Iterator[None]:
        """Pose as another GPU. Each gets a device number, since Triton caches kernels by that."""
        target, before = target_named(name), self._current
        if target not in self._targets:
            self._targets.append(target)
        self._current = self._targets.index(target)
        try:
            yield
        finally:
            self._current = before

    def get_current_target(self) -> Any:
        return self._targets[self._current]

    def get_current_device(self) -> int:
        return self._current

    def set_current_device(self, device: object) -> None:
        pass

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cuda", 0) if stand_in.installed() else torch.device("cpu")

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return PROPERTIES.major, PROPERTIES.minor

    def get_device_properties(self, device: object = None) -> dict[str, int]:
        return {
            "max_shared_mem": PROPERTIES.shared_memory_per_block_optin,
            "max_num_regs": PROPERTIES.regs_per_multiprocessor,
            "multiprocessor_count": PROPERTIES.multi_processor_count,
            "warpSize": PROPERTIES.warp_size,
        }

    def get_benchmarker(self) -> Callable[..., NoReturn]:
        """Libraries fetch this as they are imported, so only calling it is refused."""
        return _refuse_timing

    def get_device_interface(self) -> NoReturn:
        _refuse_timing()

    get_empty_cache_for_benchmark = get_device_interface


def _refuse_timing(*_: object, **__: object) -> NoReturn:
    raise Unsupported("Timing a kernel, as triton.testing.do_bench does, needs a GPU.")


DRIVER = Driver()
