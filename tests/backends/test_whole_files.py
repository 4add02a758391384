"""Whole .cu files, with their host code, through cuda.compile."""

import pytest
import torch

from harness_min import BuildError, LaunchError, cuda
from harness_min.backends import nvrtc
from harness_min.backends.device_code import device_code
from harness_min.backends.errors import KernelFault, SetupError, Unsupported
from harness_min.backends.source import Source

needs_nvrtc = pytest.mark.skipif(not nvrtc.version(), reason="NVRTC is not installed")

COMMON = """#pragma once
#include <cublas_v2.h>
#include <vector>
#define DEVICE __device__ __forceinline__
#define CHECK(call) do { if ((call) != cudaSuccess) exit(1); } while (0)
cublasHandle_t handle;
template <class T> std::vector<T> random_vector(int n) { return std::vector<T>(n); }
DEVICE float twice(float x) { return 2 * x; }
"""
PROGRAM = r"""// Größe: a comment in Latin-1, with a { and an apostrophe's quote
#include <torch/extension.h>
#include <iostream>
#include <mma.h>
#include "common.h"
#include "common.h"
#if !defined(__linux__) && !defined(_WIN32)
#error Unsupported system
#endif
using namespace std;
using namespace nvcuda;
constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
const int kTile = ceil_div(7, 2);
int n = 1000;
std::string name{"}"};
struct Shift {
  float by;
  Shift() = default;
  Shift(float by) : by{by} { std::cout << by; }
  void print() const { printf("%f", by); }
  __host__ __device__ float operator()(float x) const { return x + by; }
};
struct Timer { cudaEvent_t start; };
struct Negate { __device__ float operator()(float x) const { return -x; } };
namespace ops {
__global__ void apply(const float* x, float* out, int n) {
  Shift shift;
  shift.by = kTile;
  float least = std::numeric_limits<float>::lowest();
  out[threadIdx.x] = std::max(least, shift(twice(x[threadIdx.x + n])));
}
}  // namespace ops
template <class Op> __global__ void mapped(float* x) { x[threadIdx.x] = Op()(x[threadIdx.x]); }
__global__ void product(float* c) {
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> zeros;
  wmma::fill_fragment(zeros, 0);
  wmma::store_matrix_sync(c, zeros, 16, wmma::mem_row_major);
}
__global__ void indexed(torch::PackedTensorAccessor32<float, 1> x) { x[0] = 1; }
#define BIND(name) void name##_host(torch::Tensor x) { ops::apply<<<1, 1>>>(0, 0, 0); }
BIND(one)
BIND(two)
#ifdef VERBOSE
int main(int count, char** words) {
#else
int main() {
#endif
  CHECK(cudaDeviceSynchronize());
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("one", &one_host); }
#include "only_for_main.h"
"""


@pytest.fixture(scope="module")
def lib(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my kernels")
    (folder / "common.h").write_text(COMMON)
    (folder / "program.cu").write_bytes(PROGRAM.replace("\n", "\r\n").encode("latin-1"))
    return cuda.compile(folder / "program.cu")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_kernels_run_beside_host_code(lib, device):
    x = torch.arange(4.0, device=device)
    lib["ops::apply"][1, 4](x, out := torch.empty_like(x), 0)
    assert out.tolist() == [4, 6, 8, 10]
    lib["mapped<Negate>"][1, 4](out)
    assert out.tolist() == [-4, -6, -8, -10]
    with pytest.raises(LaunchError, match="uses torch's C"):
        lib.indexed[1, 1](x)


def test_findings_and_refusals_keep_the_files_lines(lib):
    with pytest.raises(KernelFault, match=r"program.cu:30: .*\n +out\[threadIdx.x\] = std::max"):
        lib["ops::apply"][1, 4](torch.zeros(4), torch.zeros(4), 1)
    with pytest.raises(Unsupported, match=r"tensor cores \(wmma\) at program.cu:34"):
        lib.product[1, 32](torch.zeros(256))


def test_a_kernel_is_refused_if_an_overload_of_its_helper_cannot_run():
    lib = cuda.compile("""
    #include <cuda_fp8.h>
    __device__ float widen(__nv_fp8_e4m3 x) { return float(x); }
    __device__ float widen(float x) { return -1; }
    __global__ void narrow(__nv_fp8_e4m3* x) {}
    __global__ void uses(float* x) { *x = widen(*x); }
    __global__ void fill(float* x) { *x = 7; }""")
    lib.fill[1, 1](x := torch.zeros(1))
    assert x.item() == 7
    for kernel in (lib.narrow, lib.uses):
        with pytest.raises(Unsupported, match="narrower than 16 bits"):
            kernel[1, 1](x)


def test_types_that_came_with_a_host_librarys_header_stay():
    lib = cuda.compile("""
    #include <cublas_v2.h>
    #include <cufft.h>
    __global__ void real(const cufftComplex* z, half* x) { *x = __float2half(z->x); }""")
    lib.real[1, 1](torch.tensor([3.0, 4.0]), x := torch.zeros(1).half())
    assert x.item() == 3


def test_a_source_with_no_host_code_is_left_as_it_is():
    text = "#include <cuda_fp16.h>\nstruct Unused {};\n__global__ void k() {}"
    assert device_code(Source(text)).text == text


@needs_nvrtc
def test_a_build_error_is_a_few_lines_with_the_cause():
    mistakes = "\n".join(f"x[{i}] = helper({i});" for i in range(50))
    with pytest.raises(BuildError, match="helper belongs to the host") as raised:
        cuda.compile(
            f"int helper(int i) {{ return i; }}\n__global__ void k(int* x) {{\n{mistakes} }}"
        )
    assert "x[0] = helper(0);" in str(raised.value) and len(str(raised.value)) < 500


@needs_nvrtc
@pytest.mark.parametrize(("arch", "advice"), [("sm_30", "an older"), ("sm_990a", "a newer")])
def test_an_architecture_that_nvrtc_lacks_is_not_the_sources_fault(arch, advice):
    with pytest.raises(SetupError, match=f"cannot build for {arch}.*{advice}"):
        nvrtc.build(Source("__global__ void k() {}"), arch)


def test_the_advice_keeps_to_torchs_own_cuda(monkeypatch):
    monkeypatch.setattr(nvrtc, "version", lambda: (12, 8))
    assert '".[cuda12]"' in nvrtc.install_advice()


def test_a_relative_path_is_found_beside_the_caller(tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    code = compile("lib = cuda.compile(Path('k.cu'))", str(tmp_path / "script.py"), "exec")
    exec(code, names := {"cuda": cuda, "Path": type(tmp_path)})
    assert names["lib"]._source.folder == tmp_path
