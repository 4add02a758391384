"""A problem too large for a CPU is shrunk by the judge, in a way that keeps it the same problem."""

import pytest
import torch

from harness_min import Problem, check
from harness_min.judge import capacity
from harness_min.judge.verdict import Verdict

CPU = torch.device("cpu")
HUGE = "rows, cols = 2**20, 2**20"  # four terabytes, so allocating it would not go unnoticed


@pytest.fixture
def huge(problem_file):
    return problem_file(HUGE, "x.relu()", "torch.rand(rows, cols)")


def test_huge_problem_is_shrunk_and_the_verdict_says_so(huge):
    verdict = check(huge, torch.relu, allow_library=True, device="cpu")
    assert verdict.passed and verdict.shrunk == {"rows": 2**20, "cols": 2**20}
    assert f"cols from 1048576 to {verdict.overrides['cols']}" in repr(verdict)
    assert repr(Verdict.from_dict(verdict.to_dict())) == repr(verdict)
    wrong = check(huge, torch.abs, allow_library=True, device="cpu")
    assert wrong.reason == "wrong_values" and wrong.overrides == verdict.overrides


def test_slow_problem_is_shrunk_unless_the_candidate_wants_it_whole(problem_file):
    file = problem_file("m = k = 512", "x @ x.T", "torch.randn(m, k)")

    def particular(x):
        assert x.shape == (512, 512)
        return x @ x.T

    options = {"allow_library": True, "device": "cpu", "as_declared": True}
    assert check(file, lambda x: x @ x.T, **options).shrunk
    whole = check(file, particular, **options)
    assert whole.passed and not whole.shrunk


def test_a_gpu_gets_the_real_size(huge):
    fitted = capacity.fit(Problem(huge), torch.device("cuda"))
    assert not fitted.shrunk and fitted.problem.module.rows == 2**20


def test_what_the_user_set_is_spared_where_it_can_be(huge):
    assert capacity.fit(Problem(huge, {"cols": 5000}), CPU).shrunk.keys() == {"rows"}
    assert "cols" in capacity.fit(Problem(huge, {"cols": 2**30}), CPU).shrunk


def test_candidate_that_needs_the_real_size_is_not_blamed_but_a_typo_is(huge):
    def particular(x):
        assert x.shape[1] == 2**20

    assert check(huge, particular, device="cpu").reason == "needs_full_size"
    assert check(huge, lambda x: x.rleu(), device="cpu").reason == "exception"


@pytest.mark.parametrize(
    ("sizes", "forward", "inputs", "more"),
    [
        ("shape = (2**16, 2**16)", "x + 1", "torch.rand(shape)", {}),
        ("n = 2**14; shape = (n, 4 * n)", "x + 1", "torch.rand(shape)", {}),
        ("a = b = 2**15", "x @ x", "torch.rand(a, b)", {}),
        ("n = 2**15", "x[:, None] * x", "torch.rand(n)", {}),
        (
            "batch, width, groups = 1024, 8192, 512",
            "self.part(x)",
            "torch.rand(batch, width)",
            {
                "arguments": "width, groups",
                "part": "nn.Sequential(nn.Linear(width, width), nn.GroupNorm(groups, width))",
            },
        ),
        (
            "batch, side = 64, 2048",
            "torch.max_pool2d(x, 200)",
            "torch.rand(batch, 3, side, side)",
            {},
        ),
        (
            "batch, longest, width = 256, 4096, 4096",
            "x + 1",
            "torch.randn(int(torch.randint(1, longest, (batch,)).sum()), width)",
            {},
        ),
    ],
    ids=["tuple", "derived", "tied", "large output", "groups", "wide window", "needs values"],
)
def test_shrunk_problem_is_small_and_still_runs(problem_file, sizes, forward, inputs, more):
    fitted = capacity.fit(Problem(problem_file(sizes, forward, inputs, **more)), CPU)
    module = fitted.problem.module
    (x,) = module.get_inputs()
    out = module.Model(*module.get_init_inputs())(x)
    assert fitted.shrunk and x.numel() + out.numel() < 2**19 and out.std() > 0


def test_size_that_no_candidate_is_told_of_is_not_shrunk(problem_file):
    sizes = "rows, heads, size = 2**20, 64, 2**14"
    file = problem_file(sizes, "x.view(len(x), heads, -1).sum(1)", "torch.rand(rows, heads * size)")
    assert capacity.fit(Problem(file), CPU).shrunk.keys() == {"rows", "size"}


def test_problem_with_no_size_to_shrink_is_unknown(problem_file):
    verdict = check(problem_file("", "x", "torch.rand(2**40)"), torch.relu, device="cpu")
    assert (verdict.status, verdict.reason) == ("unknown", "too_large_for_cpu")


QUADRATIC = """
from harness_min import cuda
lib = cuda.compile('''__global__ void shares(const float* x, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float largest = 0;
  for (int j = 0; j < n; ++j) largest = fmaxf(largest, fabsf(x[j]));
  if (i < n) out[i] = x[i] / largest;
}''')
"""


def test_a_kernel_too_slow_to_emulate_gets_a_smaller_size_and_no_timeout(problem_file, forward):
    problem = problem_file("n = 2**15", "x / x.abs().max()", "torch.randn(n)")
    body = "lib.shares[len(x) // 64 + 1, 64](x, out := torch.empty_like(x), len(x))\nreturn out"
    candidate = forward(body, QUADRATIC)
    verdict = check(problem, candidate, as_declared=True)
    assert verdict.passed and verdict.shrunk == {"n": 2**15}, verdict
    chosen = check(problem, candidate, overrides={"n": 2**17})
    assert (chosen.status, chosen.reason) == ("unknown", "too_large_for_cpu"), chosen
