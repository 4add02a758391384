"""Measure what a GPU can do at best: copy bandwidth and matrix-product throughput."""

import functools
from dataclasses import dataclass

import torch

from harness_min.backends import devices, precision
from harness_min.backends.errors import Unsupported
from harness_min.backends.stopwatch import median_ms

_COPY_BYTES = 2**30
_MATRIX = 4096


@dataclass(frozen=True)
class Roofs:
    device: str
    bandwidth_gbs: float  # a device-to-device copy, counting bytes read and bytes written
    tflops: dict[str, float]  # the library's 4096-cubed product on random data, by precision


def roofs(device: str = "auto") -> Roofs:
    """Measure this GPU's roofs, once per process. Raises Unsupported without a GPU."""
    chosen = devices.choose(device)
    if chosen.type != "cuda":
        raise Unsupported("Roofs are measured on a GPU, and there is none in use here.")
    return _measure(chosen)


def precisions(device: torch.device) -> dict[str, torch.dtype]:
    """Name the precisions in which this GPU multiplies. A T4 has neither TF32 nor bf16."""
    kinds = {"fp32": torch.float32, "fp16": torch.float16}
    if torch.cuda.get_device_capability(device) >= (8, 0):
        kinds |= {"tf32": torch.float32, "bf16": torch.bfloat16}
    return kinds


@functools.cache
def _measure(device: torch.device) -> Roofs:
    tflops = {}
    with devices.exclusive(device), torch.cuda.device(device), torch.random.fork_rng([device]):
        bandwidth = copy_bandwidth(device)
        for kind, dtype in precisions(device).items():
            a, b = torch.randn(2, _MATRIX, _MATRIX, device=device, dtype=dtype)
            with precision.policy(tf32=kind == "tf32"):
                ms = median_ms(device, functools.partial(torch.mm, a, b))
            tflops[kind] = 2 * _MATRIX**3 / ms / 1e9
    return Roofs(devices.name(device), bandwidth, tflops)


@functools.cache
def copy_bandwidth(device: torch.device) -> float:
    """Return the GB/s of a large copy. The caller holds the GPU's lock."""
    size = min(_COPY_BYTES, torch.cuda.mem_get_info(device)[0] // 4) // 4
    source = torch.rand(size, device=device, generator=torch.Generator(device))
    target = torch.empty_like(source)
    return 2 * source.nbytes / median_ms(device, lambda: target.copy_(source)) / 1e6
