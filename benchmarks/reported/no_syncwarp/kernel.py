"""A warp reads back what its other lanes wrote to shared memory, with only a shuffle between.

https://github.com/ikawrakow/ik_llama.cpp/pull/2502
"""

import torch

from harness_min import cuda

MENDED = False
SOURCE = """
__device__ float warp_sum(float v) {
  for (int m = 16; m > 0; m /= 2) v += __shfl_xor_sync(0xffffffff, v, m);
  return v;
}

__global__ void flip(const float* x, float* out, int cols) {
  extern __shared__ float store[];
  x += blockIdx.x * cols, out += blockIdx.x * cols;
  float sum = 0;
  for (int i = threadIdx.x; i < cols; i += 32) sum += store[i] = x[i];
  sum = warp_sum(sum);
  if (MENDED) __syncwarp();
  for (int i = threadIdx.x; i < cols; i += 32) out[i] = store[cols - 1 - i] + sum;
}
"""
lib = cuda.compile(SOURCE, [f"-DMENDED={int(MENDED)}"])


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        out = torch.empty_like(x)
        lib.flip[len(x), 32, 4 * x.shape[1]](x, out, x.shape[1])
        return out
