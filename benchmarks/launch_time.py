"""The host's time for one small add: through torch, a Triton rung, and a `cuda.compile` rung.

python -m benchmarks.launch_time      needs a GPU
"""

import statistics
import time
from collections.abc import Callable

import torch

from benchmarks import results
from harness_min.backends import devices
from harness_min.kernels.add import cuda_1_scalar, model, triton_1_block

# Few enough calls that the GPU's queue never fills, which would make the host wait.
CALLS, ROUNDS = 200, 25


def microseconds(add: Callable[..., torch.Tensor], x: torch.Tensor) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(CALLS):
        add(x, x)
    return (time.perf_counter() - started) / CALLS * 1e6


def main() -> None:
    device = devices.choose("cuda")
    torch.cuda.set_device(device)
    x = torch.randn(1024, device=device)
    routes = {
        "torch_us": model.Model(),
        "triton_us": triton_1_block.ModelNew(),
        "cuda_compile_us": cuda_1_scalar.ModelNew(),
    }
    assert all(torch.equal(add(x, x), x + x) for add in routes.values())
    rounds = [[microseconds(add, x) for add in routes.values()] for _ in range(ROUNDS)]
    figures = dict(zip(routes, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    print(figures)
    results.save("launch_time", device, figures)


if __name__ == "__main__":
    main()
