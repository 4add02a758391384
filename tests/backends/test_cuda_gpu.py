"""cuda.compile and the GPU's helpers, on a real GPU."""

import struct
import subprocess
import sys
import time

import pytest
import torch

import harness_min
from harness_min import LaunchError, cuda
from harness_min.backends import devices

pytestmark = pytest.mark.gpu

SOURCE = r"""
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>
__constant__ float weights[3];
struct Affine { float scale; int shift; };
extern "C" __global__ void scale(const float* x, float* out, float by, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = x[i] * by;
}
template <class T, int WHICH> __global__ void weigh(T* x) { x[threadIdx.x] = T(weights[WHICH]); }
__global__ void affine(float* x, Affine a) { x[threadIdx.x] = x[threadIdx.x] * a.scale + a.shift; }
__global__ void reverse(float* x, int n) {
  extern __shared__ float tile[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) tile[i] = x[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = tile[n - 1 - i];
}
__global__ void __launch_bounds__(32) product(const half* a, const half* b, float* c) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> fa;
  fragment<matrix_b, 16, 16, 16, half, row_major> fb;
  fragment<accumulator, 16, 16, 16, float> fc;
  fill_fragment(fc, 0.0f);
  load_matrix_sync(fa, a, 16);
  load_matrix_sync(fb, b, 16);
  mma_sync(fc, fa, fb, fc);
  store_matrix_sync(c, fc, 16, mem_row_major);
}
"""

TMA = r"""
__global__ void tile(const __grid_constant__ CUtensorMap map, float* out) {
  __shared__ alignas(128) float box[8 * 16];
  __shared__ alignas(8) unsigned long long arrived;
  unsigned to = __cvta_generic_to_shared(box), bar = __cvta_generic_to_shared(&arrived);
  asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(bar));
  asm volatile("fence.proxy.async;");
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 512;" ::"r"(bar));
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {16, 8}], [%2];" ::"r"(to), "l"(&map), "r"(bar) : "memory");
  asm volatile("{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra W; }"
               ::"r"(bar) : "memory");
  for (int i = 0; i < 8 * 16; ++i) out[i] = box[i];
}
"""


@pytest.fixture(scope="module")
def lib():
    return cuda.compile(SOURCE)


def test_launch_follows_the_current_stream(lib):
    x, out = torch.zeros(2, 1000, device="cuda")
    lib.scale[4, 256](x, out, 2, 1000)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**7)
        x.fill_(3)
        lib.scale[4, 256](x, out, 2, 1000)
    torch.cuda.synchronize()
    assert out.eq(6).all()


def test_constants_reach_template_instances_built_later(lib):
    lib.set_constant("weights", torch.tensor([1.0, 2.0, 3.0]))
    x = torch.zeros(4, device="cuda", dtype=torch.bfloat16)
    lib["weigh<__nv_bfloat16, 2>"][1, 4](x)
    assert x.tolist() == [3] * 4
    with pytest.raises(LaunchError, match="holds 12 bytes"):
        lib.set_constant("weights", torch.zeros(4))


def test_struct_is_passed_as_bytes_of_the_right_size(lib):
    x = torch.ones(4, device="cuda")
    lib.affine[1, 4](x, struct.pack("fi", 2, 5))
    assert x.tolist() == [7] * 4
    with pytest.raises(LaunchError, match="has 8 bytes, but 4"):
        lib.affine[1, 4](x, struct.pack("f", 2))


def test_shared_memory_beyond_48_kb(lib):
    x = torch.arange(15000.0, device="cuda")
    lib.reverse[1, 256, 60000](x, 15000)
    assert torch.equal(x.flip(0), torch.arange(15000.0, device="cuda"))
    with pytest.raises(LaunchError, match="this GPU allows"):
        lib.reverse[1, 256, 2**20](x, 15000)


def test_tensor_cores_and_launch_bounds(lib):
    a, b = torch.randn(2, 16, 16, device="cuda", dtype=torch.float16)
    c = torch.empty(16, 16, device="cuda")
    lib.product[1, 32](a, b, c)
    torch.testing.assert_close(c, a.float() @ b.float(), atol=1e-4, rtol=1e-4)
    with pytest.raises(LaunchError, match="allow 32 threads"):
        lib.product[1, 64](a, b, c)


def test_mistakes_in_a_launch_are_named(lib):
    x = torch.zeros(4, device="cuda")
    with pytest.raises(LaunchError, match="parameter out is float"):
        lib.scale[1, 4](x, x.half(), 2.0, 4)
    with pytest.raises(LaunchError, match="cpu and cuda"):
        lib.scale[1, 4](x, x.cpu(), 2.0, 4)
    with pytest.raises(LaunchError, match="no kernel named scael"):
        lib.scael[1, 4](x)


def test_tensor_map_loads_a_tile():
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("TMA needs Hopper")
    x, out = torch.randn(32, 64, device="cuda"), torch.empty(8, 16, device="cuda")
    cuda.compile(TMA).tile[1, 1](cuda.tensor_map(x, (8, 16)), out)
    assert torch.equal(out, x[8:16, 16:32])


@pytest.mark.alone
def test_doctor_runs_both_languages_and_measures_roofs():
    report = harness_min.doctor("cuda")
    assert report.works("CUDA C++") and report.works("Triton"), report
    assert 50 < report.roofs.bandwidth_gbs < 20_000
    assert report.roofs.tflops["fp16"] > report.roofs.tflops["fp32"] > 1


@pytest.mark.alone
def test_a_second_process_waits_for_the_gpu():
    script = (
        "import time, torch; from harness_min.backends import devices\n"
        "with devices.exclusive(torch.device('cuda', 0), lambda: print('waiting', flush=True)):\n"
        "    print(time.time())"
    )
    with devices.exclusive(torch.device("cuda", 0)):
        other = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)
        assert other.stdout.readline() == "waiting\n"
        released = time.time()
    assert float(other.communicate()[0].split()[-1]) > released
