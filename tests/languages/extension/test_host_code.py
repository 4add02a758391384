"""Extensions behave on the CPU runner as they do on a GPU."""

import functools
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from torch.utils import cpp_extension

from harness_min.backends.errors import KernelFault, LaunchError, Unsupported
from harness_min.languages.extension import loader


@functools.cache
def load(device, name, *files, **options):
    with pytest.MonkeyPatch.context() as patch:
        for function in ("load", "load_inline"):  # so that they are put back
            patch.setattr(cpp_extension, function, getattr(cpp_extension, function))
        loader.prepare(torch.device(device), name.encode())
        return cpp_extension.load(name, [Path(file) for file in files], **options)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def usual(device):
    return load(device, "usual", "usual.cu")


@pytest.fixture
def on_cpu():
    return load("cpu", "usual", "usual.cu")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.half, torch.bfloat16])
def test_dispatch_on_the_dtype(usual, device, dtype):
    x = torch.arange(100, device=device).to(dtype)
    assert_close(usual.scale(x), 2 * x + 1)
    assert_close(usual.scale(by=-1, x=x), 1 - x)


def test_errors_reach_python_as_pybind_would_raise_them(usual, device):
    x = torch.ones(2, 3, device=device)
    with pytest.raises(RuntimeError, match=r"x has sizes \[3, 2\]"):
        usual.scale(x.t())
    with pytest.raises(RuntimeError, match="\"scale\" not implemented for 'Int'"):
        usual.scale(x.int())
    with pytest.raises(RuntimeError, match="expected scalar type Float but found Double"):
        usual.transposed(x.double())
    with pytest.raises(RuntimeError, match="same device"):
        usual.mixed(x[0])
    with pytest.raises(IndexError, match="Dimension out of range"):
        usual.size(x, 2)
    for arguments in [(x, 1.5), (x,), (None, 0), (x, (1,)), (x, 2**70)]:
        with pytest.raises(TypeError, match="incompatible function arguments"):
            usual.size(*arguments)
    assert usual.size(x, -1) == 3


def test_accessors_carry_pointers_and_strides_into_a_kernel(usual, device):
    x = torch.randn(5, 8, device=device)[1:, ::2]
    assert_close(usual.transposed(x), x.t())


def test_runtime_calls_and_state_that_lasts(usual, device):
    x = torch.arange(9.0, device=device)
    total, before = usual.weighed(x, [1, 0, 0, 0.5], None)
    assert total == 1 + 5 + (4 + 8) / 2
    assert usual.weighed(x, (0, 1), x[1:2]) == (2 + 6 + (4 + 8) / 2 + 8, before + 1)


def test_torch_operators_in_host_code(usual, device):
    x = torch.rand(3, 4, device=device) + 1
    doubled = torch.cat([torch.full_like(x[:1], 7), 2 * x[1:]])
    expected = [(x - x.amax(1, True)).exp().sum(1), 1 / x.double(), torch.cat([x, doubled], 1)]
    assert_close(usual.by_torch(x), [*expected, x @ x.t() * x.mean(), x.var(1)])


def test_host_code_and_torch_share_a_tensor_on_the_host(usual, device):
    x = torch.arange(4.0, device=device)
    assert usual.running_sum_on_the_host(x).tolist() == [-1, 2, 4, 7]
    assert x.tolist() == [0, 1, 2, 3]


def test_launches_that_a_gpu_refuses(usual, device):
    x = torch.zeros(2048, device=device)
    refused = (LaunchError, RuntimeError)
    for threads, shared in [(2048, 0), (0, 0), (1, 64 * 1024)]:
        with pytest.raises(refused):
            usual.shifted(x, 0, threads, shared)
    with pytest.raises(refused):
        usual.scale(x, threads=128)  # over its __launch_bounds__
    usual.allow_shared(64 * 1024)
    usual.shifted(x, 0, 1, 64 * 1024)


def test_several_files_more_of_torch_and_registered_operators(device):
    if device == "cuda" and hasattr(torch.ops.harness_min_test, "negated"):
        pytest.skip("this process has the CPU's operators under the same names")
    load(device, "more", "more_of_torch.cpp", "negated.cu", is_python_module=False)
    x = torch.arange(5.0, device=device)
    assert_close(torch.ops.harness_min_test.negated(x), -x)
    assert_close(torch.ops.harness_min_test.negated(x, times=2), x)
    assert torch.ops.harness_min_test.assembled(x).tolist() == [9, 3, 5, 6, 1.5]


@pytest.mark.parametrize(
    ("call", "reason", "words"),
    [
        (lambda e, x: e.shifted(x, 1, 4, 0), "race", r"usual.cu:\d+: in shift, .* x\[1\]"),
        (lambda e, x: e.shifted(x, 8, 1, 0), "out_of_bounds", r"x\[8\]; x has 8 elements"),
        (lambda e, x: e.on_the_host(), "out_of_bounds", "x: a pointer into the host's memory"),
        (lambda e, x: e.copy_bytes(x, x.clone(), 33), "out_of_bounds", "cudaMemcpy covers 33"),
        (lambda e, x: e.first(x), "crash", r"(?s)usual.cu:\d+.*float first.*the GPU's memory"),
    ],
)
def test_findings_name_the_line_and_leave_the_extension_usable(on_cpu, call, reason, words):
    with pytest.raises(KernelFault, match=words) as found:
        call(on_cpu, torch.arange(8.0))
    assert found.value.reason == reason
    assert on_cpu.size(torch.ones(3), 0) == 3


def test_a_library_stops_only_the_function_that_uses_it(on_cpu):
    with pytest.raises(Unsupported, match=r"cannot run cuBLAS \(cublasHandle_t\)"):
        on_cpu.with_cublas()
