"""Run the extractor's worker on this version's real Inductor, Triton and ptxas, with no GPU.

python scripted_gpu.py OUT [--max-autotune] PROBLEM.py...

Inductor is told to write Triton for CPU tensors, and that is built for sm_90. The driver is
scripted: it loads and launches nothing, but keeps a list, which stands in for the GPU's trace. So
are the autotuner's timings, which favour an XBLOCK of 64 on 2 warps.
"""

import contextlib
import json
import math
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from torch._inductor import config
from torch._inductor.runtime import triton_helpers, triton_heuristics
from triton.backends.compiler import GPUTarget

from harness_min.backends import resources
from harness_min.extract import worker
from harness_min.extract.record import Record

TARGET = GPUTarget("cuda", 90, 32)
loaded, launched = [], []


def load_binary(name, cubin, shared, device):
    built = SimpleNamespace(asm={"cubin": cubin}, metadata=SimpleNamespace(shared=shared))
    registers = resources.of_triton(built).registers
    traced = max(registers, 32) if b"__assertfail" in cubin else registers  # as seen on an H200
    loaded.append({"name": name, "registers": traced, "shared_bytes": shared})
    return 1, len(loaded), registers, 0, 1024


def launcher_cls(source, metadata):
    def launch(x, y, z, stream, function, *_):
        block = [32 * metadata.num_warps, 1, 1]
        launched.append(loaded[function - 1] | {"grid": [x, y, z], "block": block})

    return launch


def trace(stopwatch, call):
    launched.clear()
    call()
    names = [row["name"] for row in launched]
    return [row | {"launches": names.count(row["name"])} for row in launched]


def bench(tuner, launcher, *args, **kwargs):
    block, warps = launcher.config.kwargs["XBLOCK"], launcher.config.num_warps
    return 1 + abs(math.log2(block / 64)) + abs(math.log2(warps / 2))


DRIVER = SimpleNamespace(
    get_current_target=lambda: TARGET,
    get_current_device=lambda: 0,
    get_current_stream=lambda device=None: 0,
    launcher_cls=launcher_cls,
    utils=SimpleNamespace(
        load_binary=load_binary,
        unload_module=lambda module: None,
        get_device_properties=lambda device: {"max_shared_mem": 227 * 1024},
    ),
)


def main(out, *problems):
    triton.runtime.driver.set_active(DRIVER)
    config.cpu_backend = "triton"
    for owner, name, value in (
        (triton_helpers, "set_driver_to_cpu", lambda: None),
        (triton_heuristics, "GPUTarget", lambda *_: TARGET),
        (triton_heuristics.CachingAutotuner, "bench", bench),
        (worker.trace, "kernels", trace),
        (worker, "Stopwatch", lambda device: None),
    ):
        mock.patch.object(owner, name, value).start()
    max_autotune = False
    for problem in problems:
        if problem == "--max-autotune":
            max_autotune = True
            continue
        torch._dynamo.reset()
        file = Path(problem).resolve()
        (folder := Path(out, file.stem + "_tuned" * max_autotune)).mkdir(parents=True)
        record = Record(file.stem, "", "", "scripted", "", {}, max_autotune, folder=folder)
        with tempfile.TemporaryDirectory() as cache, contextlib.chdir(cache):
            script = worker.Script(file, file.read_bytes())
            worker._Extractor().extract(script, record, {}, torch.device("cpu"), Path(cache))
        (folder / "manifest.json").write_text(json.dumps(record.to_dict(), indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), *sys.argv[2:])
