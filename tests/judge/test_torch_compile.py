"""Candidates that call torch.compile themselves."""

import pytest
import torch

from harness_min import bench, check, kernels

HEAD = "import torch\nfrom harness_min.kernels.add.cuda_1_scalar import ModelNew as Add\n"
# It adds an error to the captured graph's result, and leaves a thread running as Inductor does.
BACKEND = """
import threading
def backend(graph, inputs):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    return lambda *inputs: [out + {error} for out in graph(*inputs)]
"""
WHEN = {
    "on import": """
negate = torch.compile(lambda x: -x, backend=backend)
class ModelNew(Add):
    def forward(self, x, y):
        return negate(super().forward(-x, -y))
""",
    "in the call": """
class ModelNew(Add):
    def forward(self, x, y):
        return torch.compile(lambda x: -x, backend=backend)(super().forward(-x, -y))
""",
}
ALL_COMPILED = """
class ModelNew(torch.nn.Module):
    @torch.compile
    def forward(self, x, y):
        return ((x + y) * 2 * 2 * 2) / 2 / 2 / 2
"""


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("when", WHEN)
@pytest.mark.parametrize(("error", "reason"), [(0, "ok"), (1, "wrong_when_timed")])
def test_a_gpu_runs_the_compiled_code_and_the_judge_stays_plain(write, when, error, reason, device):
    file = write("c.py", HEAD + BACKEND.format(error=error) + WHEN[when])
    verdict = check("add", file, device=device, overrides={"n": 4096})
    assert verdict.reason == (reason if device == "cuda" else "ok"), verdict
    assert "watch.py" not in str(verdict)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_cuda_launch_works_inside_a_compiled_function(device):
    add, graphs = kernels.load("add/cuda_1_scalar.py"), []

    @torch.compile(backend=lambda graph, inputs: graphs.append(graph.code) or graph)
    def layer(x, y):
        return add(x.sin(), y).cos()

    for _ in range(2):
        x, y = torch.randn(2, 300, device=device)
        assert torch.equal(layer(x, y), (x.sin() + y).cos())
    assert ".sin()" in graphs[0] and ".cos()" in graphs[-1]


def test_compiling_is_no_kernel_of_ones_own(write):
    assert check("add", write("c.py", HEAD + ALL_COMPILED)).reason == "no_kernel"


@pytest.mark.gpu
@pytest.mark.alone
def test_it_is_timed_as_compiled(write):
    verdict = bench("add", write("c.py", HEAD + ALL_COMPILED), allow_library=True, device="cuda")
    assert verdict.passed and len(verdict.kernel_table) == 1, verdict
    assert verdict.speedup > 0.7  # its seven operations, one by one, would give 0.2
