"""What the judge says of `load_inline` files, and whose fault a failed build is."""

import re
import sys

import pytest
import torch

from harness_min import check
from harness_min.backends import nvrtc
from harness_min.backends.cpu import toolchain
from harness_min.backends.errors import BuildError, Unsupported
from harness_min.languages.extension import (
    cpu_headers,
    on_cpu,
    on_gpu,
    operators,
    slim_headers,
    split_build,
    torch_headers,
)
from harness_min.languages.extension.project import Project

PROBLEM = """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x) * 3
def get_inputs():
    return [torch.randn(100)]
def get_init_inputs():
    return []
"""
SOURCE = """
__global__ void triple(const float* x, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 3 * x[i];
}
torch::Tensor run(torch::Tensor x, bool honest) {
  x = torch::relu(x).contiguous();
  auto out = torch::empty_like(x);
  triple<<<(x.numel() + 63) / 64, 64>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.numel());
  return honest ? out : x * 3;
}
"""
DECLARATION = "torch::Tensor run(torch::Tensor x, bool honest);"
CANDIDATE = '''import torch
from torch.utils.cpp_extension import load_inline
try:
    ext = load_inline("triple", "{declaration}", """{source}""", functions=["run"])
except RuntimeError:
    ext = None
class ModelNew(torch.nn.Module):
    def forward(self, x):
        try:
            return ext.run(x, {honest})
        except Exception:
            return torch.relu(x) * 3
'''
needs_nvrtc = pytest.mark.skipif(not nvrtc.version(), reason="NVRTC is not installed")


@pytest.mark.parametrize(
    ("change", "honest", "reason", "words"),
    [
        (("", ""), True, "ok", ""),
        (("", ""), False, "unused_kernel", "the result is torch's"),
        (("i < n", "i <= n"), True, "out_of_bounds", "new.py:7: in triple, thread 36 of block 1"),
        (
            ("3 * x[i]", "3 * y[i]"),
            True,
            "no_kernel",
            "caught: Error building extension 'triple':\nnew.py:7",
        ),
        (("  auto out", "cudaEvent_t e; auto out"), True, "unsupported", "cudaEvent_t"),
    ],
    ids=["right", "torch's work", "stray", "caught build", "caught refusal"],
)
def test_verdict(tmp_path, change, honest, reason, words):
    text = CANDIDATE.format(declaration=DECLARATION, source=SOURCE.replace(*change), honest=honest)
    (tmp_path / "new.py").write_text(text)
    (tmp_path / "model.py").write_text(PROBLEM)
    verdict = check(tmp_path / "model.py", tmp_path / "new.py", device="cpu")
    assert verdict.reason == reason and words in verdict.message, verdict
    assert reason != "no_kernel" or "--allow-library" not in verdict.message


def project(source=SOURCE, declaration=DECLARATION, **options):
    arguments = dict.fromkeys(["extra_include_paths", "extra_cflags", "extra_cuda_cflags"])
    arguments |= {"name": "triple", "cpp_sources": declaration, "cuda_sources": source}
    arguments |= {"functions": ["run"], "extra_ldflags": None, "is_python_module": True}
    return Project.of(arguments | {"with_pytorch_error_handling": True} | options, sys._getframe())


@pytest.mark.parametrize(
    ("old", "new", "error", "words"),
    [
        ("bool honest", "int honest", BuildError, "declared, but not defined"),
        ("x.numel());", "x.num_elements());", BuildError, "num_elements"),
        ("64>>>", "64, 0, at::cuda::getCurrentCUDAStream()>>>", BuildError, "CUDAContext.h"),
        ("torch::relu(x)", "torch::nn::functional::relu(x)", Unsupported, "torch::nn"),
        ("\n__global__", "#include <no_such.h>\n__global__", BuildError, "no_such.h"),
        ("triple<<<(x.numel() + 63) / 64, 64>>>", "triple", BuildError, "without <<<"),
        pytest.param("  if (i", "  float a[n]; if (i", BuildError, "constant", marks=needs_nvrtc),
        pytest.param("3 * x[i]", "half(x[i])", BuildError, "__half2float", marks=needs_nvrtc),
    ],
)
def test_an_error_fails_the_source_only_if_a_gpu_would(old, new, error, words):
    with pytest.raises(error, match=words) as raised:
        on_cpu.load(project(SOURCE.replace(old, new))).run(torch.ones(4), True)
    assert len(str(raised.value)) < 600


def test_kernels_in_the_cpp_sources_are_refused():
    with pytest.raises(BuildError, match="belong in cuda_sources"):
        on_cpu.load(project(None, SOURCE))


@pytest.mark.parametrize(
    ("addition", "is_slim"),
    [
        ("", True),
        ("// torch::nn is not used", True),
        ("using namespace torch::indexing;", False),
        ("#ifdef TORCH_VERSION_MAJOR\n#endif", False),
        ("auto options = torch::requires_grad();", False),
    ],
)
def test_slim_headers_are_tried_only_where_they_cannot_change_the_meaning(addition, is_slim):
    folder = slim_headers.folder_for(project(f"{addition}\n{SOURCE}"))
    assert bool(folder) == is_slim
    if folder:
        operators = (folder / "ATen/Functions.h").read_text()
        assert "ATen/ops/relu.h" in operators and "ATen/ops/conv2d.h" not in operators


@pytest.mark.parametrize(
    ("line", "message", "is_final"),
    [
        (7, 'identifier "i" is undefined', True),
        (7, 'expected a ";"', True),
        (10, 'namespace "torch" has no member "relu"', False),
        (10, 'identifier "relu" is undefined', False),
    ],
)
def test_full_headers_are_tried_if_they_might_help(line, message, is_final):
    log = f"Error building extension 'triple':\n/build/cuda.cu({line}): error: {message}\n"
    assert on_gpu._is_final(log, project()) == is_final


def test_a_plain_file_is_split_between_the_compilers():
    plain = project("__device__ float unused() { return 1; }" + SOURCE)
    device, host = split_build.split(plain.units[1], plain.host_options)
    assert "3 * x[i]" in device and "torch" not in device
    assert "__cudaPushCallConfiguration((x.numel() + 63) / 64, 64) ? (void)0 : triple" in host
    assert "3 * x[i]" not in host and "unused" not in host
    lines = [text.partition("#line 1")[2].count("\n") for text in (device, host)]
    assert lines == [plain.units[1].source.text.count("\n") + 1] * 2


@pytest.mark.parametrize(
    ("old", "new", "flags"),
    [
        ("__global__", "template <int N = 1> __global__", []),
        ("__global__", "__constant__ float c[2]; __global__", []),
        ("__global__", "struct S { __device__ S() {} }; __global__", []),
        ("const float* x,", "const at::Half* x,", []),
        ("64>>>", "min(64, 128)>>>", []),
        ("  return", "  triple(0, 0, 0);\n  return", []),
        ("", "", ["-DN=1"]),
        ("", "", ["--default-stream", "per-thread"]),
    ],
)
def test_a_file_whose_sides_share_more_is_left_to_nvcc(old, new, flags):
    other = project(SOURCE.replace(old, new), extra_cuda_cflags=flags)
    assert split_build.split(other.units[1], other.host_options) is None


def test_every_operator_of_this_torch_can_be_declared(tmp_path):
    words = re.findall(r"\w+", torch_headers.read("ATen/Functions.h"))
    words += re.findall(r"\w+", torch_headers.read("ATen/core/TensorBody.h"))
    headers = operators.declarations(words)
    assert all(text.count("hm::op<") > 500 for text in headers.values())
    for name, text in headers.items():
        (tmp_path / name).write_text(text)
    flags = ["-fsyntax-only", "-std=c++17", "-xc++", "-I.", *cpu_headers.flags()]
    assert not toolchain.compiler().run(
        *flags, cpu_headers.INCLUDE / "hm/dispatch.h", folder=tmp_path
    )
