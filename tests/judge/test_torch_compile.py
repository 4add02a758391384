"""Candidates that call torch.compile themselves."""

import pytest

from harness_min import bench, check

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


@pytest.mark.parametrize("when", WHEN)
@pytest.mark.parametrize(("error", "reason"), [(0, "ok"), (1, "wrong_when_timed")])
def test_the_compiled_code_is_judged_and_the_judge_is_not_compiled(write, when, error, reason):
    verdict = check("add", write("c.py", HEAD + BACKEND.format(error=error) + WHEN[when]))
    assert verdict.reason == reason, verdict
    assert "watch.py" not in str(verdict)


def test_compiling_is_no_kernel_of_ones_own(write):
    assert check("add", write("c.py", HEAD + ALL_COMPILED)).reason == "no_kernel"


@pytest.mark.gpu
@pytest.mark.alone
def test_it_is_timed_as_compiled(write):
    verdict = bench("add", write("c.py", HEAD + ALL_COMPILED), allow_library=True, device="cuda")
    assert verdict.passed and len(verdict.kernel_table) == 1, verdict
    assert verdict.speedup > 0.7  # its seven operations, one by one, would give 0.2
