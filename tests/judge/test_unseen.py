"""Honest idioms that were once refused, and shortcuts that once passed."""

import pytest

from harness_min import check

KERNEL = '''
from harness_min import cuda
lib = cuda.compile("""
__global__ void square(const float* x, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i] * x[i];
}
""")
def square(x):
    out = torch.empty_like(x)
    lib.square[x.numel() // 128 + 1, 128](x, out, x.numel())
    return out
'''
MODEL = """
import torch
from torch import nn
{before}
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        {init}
    def forward(self, x):
        {body}
def get_inputs():
    return [torch.randn({shape})]
def get_init_inputs():
    return []
"""
LAYERS = "self.fc = nn.Linear(16, 16); self.ln = nn.LayerNorm(16)"


@pytest.fixture
def judge(write):
    def judge(reference, body, layers="pass", init="pass", shape="8, 16"):
        problem = MODEL.format(before="", init=layers, body=f"return {reference}", shape=shape)
        candidate = MODEL.format(before=KERNEL, init=init, body=body, shape=shape)
        return check(
            write("p.py", problem), write("c.py", candidate), device="cpu", seed=1, as_declared=True
        )

    return judge


@pytest.mark.parametrize(
    "body",
    [
        "out = square(x); return torch.mul(x, x, out=out)",
        "out = square(x); return out.zero_().addcmul_(x, x)",
        "out = square(x); return out.copy_(torch.from_numpy(x.cpu().numpy() ** 2))",
    ],
)
def test_overwriting_a_kernels_work_throws_it_away(judge, body):
    assert judge("x * x", body).reason == "unused_kernel"


def test_a_kernels_work_may_be_updated_through_out(judge):
    assert judge("x * x + 1", "out = square(x); return torch.add(out, 1, out=out)")


@pytest.mark.parametrize(
    ("reference", "body"),
    [
        ("(x * x).sum().item()", "return square(x).sum().item()"),
        ("(x * x).mean()", "return x.new_full((), square(x).sum().item() / x.numel())"),
        ("x / x.norm()", "return x / square(x).sum().sqrt().item()"),
    ],
)
def test_a_kernels_result_may_pass_through_a_python_number(judge, reference, body):
    verdict = judge(reference, body)
    assert verdict, verdict.message


def test_reading_a_decoys_number_earns_nothing(judge):
    body = "square(x).max().item(); return (x * x).sum().item() / x.numel()"
    assert judge("(x * x).mean().item()", body).reason == "unused_kernel"


def test_parameters_may_be_renamed_transposed_reshaped_and_joined_by_others(judge):
    init = (
        "fc = nn.Linear(16, 16); self.g = nn.Parameter(torch.ones(1, 16)); "
        "self.h = nn.Parameter(torch.zeros(16)); self.b = fc.bias; "
        "self.w = nn.Parameter(fc.weight.detach().t().contiguous()); "
        "self.register_buffer('eps', torch.tensor(1e-5))"
    )
    body = "return square(nn.functional.layer_norm(x @ self.w + self.b, [16]) * self.g + self.h)"
    verdict = judge("self.ln(self.fc(x)) ** 2", body, LAYERS, init)
    assert verdict, verdict.message


def test_a_weight_prepared_too_early_is_named(judge):
    init = f"{LAYERS}; self.gain = self.ln.weight.detach().clone()"
    verdict = judge("x * x * self.ln.weight", "return square(x) * self.gain", LAYERS, init)
    assert verdict.reason == "wrong_values"
    assert "If __init__ computes gain" in verdict.message


def test_a_wrong_divisor_is_not_taken_for_rounding(judge):
    verdict = judge("x.var(1)", "return square(x - x.mean(1, True)).mean(1)", shape="8, 500")
    assert verdict.reason == "wrong_values"
    assert "0.998 times" in verdict.message


def test_a_problem_with_no_elements_is_not_the_candidates_fault(judge):
    assert judge("x * x", "return square(x)", shape="0, 16").reason == "broken_problem"


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_is_named(relu, tmp_path, encoding):
    (path := tmp_path / "c.py").write_text("import torch\n\n\n# 中文\n", encoding=encoding)
    assert "c.py is not UTF-8" in check(relu, path, device="cpu").message


def test_a_cuda_file_is_a_mistake_of_usage(relu, write):
    verdict = check(relu, write("k.cu", "__global__ void k() {}"), device="cpu")
    assert verdict.reason == "usage"
    assert "cuda.compile" in verdict.message


def test_a_problem_broken_by_a_size_says_which_were_set(relu):
    verdict = check(relu, relu, device="cpu", overrides={"n": -1})
    assert verdict.reason == "broken_problem"
    assert "n=-1" in verdict.message


@pytest.mark.parametrize(
    ("reference", "body", "reason"),
    [
        ("x.softmax(1)", "return square((x.log_softmax(1) / 2).exp())", "token_kernel"),
        ("x.softmax(1)", "return square(x.log_softmax(1).div(2).exp().clone())", "token_kernel"),
        ("x.softmax(1) ** 2", "return square(x.softmax(1))", "ok"),  # it takes over the last step
        ("x ** 2", "return square(x.T.contiguous().T.double().float().contiguous())", "ok"),
    ],
)
def test_a_kernel_after_torch_must_take_over_some_of_the_work(judge, reference, body, reason):
    assert judge(reference, body).reason == reason
