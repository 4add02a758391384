"""A block has one thread to 8 columns, which need not make whole warps for its shuffles.

https://github.com/ROCm/vllm/pull/28
"""

import torch

from harness_min import cuda

MENDED = False
SOURCE = """
__device__ float warp_sum(float v) {
  for (int m = 16; m > 0; m /= 2) v += __shfl_xor_sync(0xffffffff, v, m);
  return v;
}

__global__ void gemv(const float* w, const float* x, float* out, int cols) {
  float sum = 0;
  for (int i = threadIdx.x; i < cols; i += blockDim.x) sum += w[blockIdx.x * cols + i] * x[i];
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) atomicAdd(out + blockIdx.x, sum);
}
"""
lib = cuda.compile(SOURCE, [f"-DMENDED={int(MENDED)}"])


class ModelNew(torch.nn.Module):
    def forward(self, w, x):
        rows, cols = w.shape
        out, threads = w.new_zeros(rows), min(1024, -(-cols // 8))
        threads = -(-threads // 32) * 32 if MENDED else threads
        lib.gemv[rows, threads](w.contiguous(), x.contiguous(), out, cols)
        return out
