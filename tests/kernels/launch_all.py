"""Run every CUDA rung at its awkward shapes on a GPU, for compute-sanitizer to watch.

The last launch has one planted bug for each tool, which shows that the tool was looking.
"""

import contextlib
import os
import runpy
from unittest import mock

import torch

from harness_min import Problem, Unsupported, cuda, kernels
from harness_min.kernels.shared import attention_forward, hopper

PLANTED = """
__global__ void planted(float* x, int at) {
  __shared__ float slot;
  if (threadIdx.x == 0) *(volatile float*)&slot = x[0];
  if (threadIdx.x == 32) x[at] = *(volatile float*)&slot;
}
"""
# Deep enough for a ring of stages to come round, with a tail on every axis.
DEEP = [{"m": 131, "n": 136, "k": 328}, {"m": 5, "n": 7, "k": 327}]
DEEP_FOR = dict.fromkeys(["gemm", "sgemm", "linear", "fp8_gemm"], DEEP)
DEEP_FOR["int4_gemm"] = [{"m": 131, "n": 136, "k": 1664}]  # whole groups


def launch(rung):
    model, problem = runpy.run_path(str(rung))["ModelNew"], Problem(rung.parent.name)
    for shape in problem.extra_shapes + DEEP_FOR.get(rung.parent.name, []):
        sized = problem.resized(shape).module
        inputs = [x.cuda() if torch.is_tensor(x) else x for x in sized.get_inputs()]
        backward = getattr(sized, "backward", False)
        for x in inputs:
            if backward and torch.is_tensor(x) and x.is_floating_point():
                x.requires_grad_()
        out = model(*sized.get_init_inputs()).cuda()(*inputs)
        if backward:
            out.backward(torch.ones_like(out))
    torch.cuda.synchronize()


def launch_entry_points():
    """These kernels belong to no rung: shared/rows.cu, and attention's plans for larger shapes."""
    for operator in ("softmax", "rmsnorm", "layernorm", "cross_entropy"):
        launch(kernels.ROOT / operator / "auto.py")
    q = torch.randn(1, 2, 400, 64, device="cuda", dtype=torch.bfloat16)
    for plan in [(3, 128, 1, True), (1, 128, 2), (1, 64, 3)] if hopper.runs(q) else []:
        chosen = attention_forward.Plan(*plan)
        with mock.patch.object(attention_forward, "choose", return_value=chosen):
            attention_forward.forward(q, q, q, None, False)
    torch.cuda.synchronize()


if __name__ == "__main__":
    torch.cuda.init()  # before this, switching the cache does nothing
    for rung in sorted(kernels.ROOT.glob("*/cuda_*.py")):
        # Inside one of torch's cached blocks, memcheck cannot tell where a tensor ends. Only a
        # graph keeps the cache, as a capture may not call cudaMalloc; its kernels are a lower
        # rung's, which runs without.
        torch.cuda.caching_allocator_enable(rung.stem.endswith("_graph"))
        with contextlib.suppress(Unsupported):  # this GPU is too old for the rung
            launch(rung)
        print("done", rung, flush=True)
    torch.cuda.caching_allocator_enable(False)
    launch_entry_points()
    x = torch.zeros(63).cuda()
    cuda.compile(PLANTED).planted[1, 64](x, 63)
    with contextlib.suppress(RuntimeError):
        torch.cuda.synchronize()
    os._exit(0)  # memcheck has ended the context, so nothing can be freed any more
