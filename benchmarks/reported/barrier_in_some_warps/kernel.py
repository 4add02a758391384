"""Only some warps reach a barrier, so they pair it with the others' next one.

https://github.com/ggml-org/llama.cpp/pull/13469
"""

import torch

from harness_min import cuda

MENDED = False
SOURCE = """
__device__ float warp_sum(float v) {
  for (int m = 16; m > 0; m /= 2) v += __shfl_xor_sync(0xffffffff, v, m);
  return v;
}

__global__ void centre(const float* x, float* out, int cols) {
  __shared__ float partial[4], total;
  x += blockIdx.x * cols, out += blockIdx.x * cols;
  float sum = 0;
  for (int i = threadIdx.x; i < cols; i += 128) sum += x[i];
  sum = warp_sum(sum);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  if (MENDED) __syncthreads();
  if (threadIdx.x < 32) {
    if (!MENDED) __syncthreads();
    if (threadIdx.x == 0) total = partial[0] + partial[1] + partial[2] + partial[3];
  }
  __syncthreads();
  for (int i = threadIdx.x; i < cols; i += 128) out[i] = x[i] - total / cols;
}
"""
lib = cuda.compile(SOURCE, [f"-DMENDED={int(MENDED)}"])


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        out = torch.empty_like(x)
        lib.centre[len(x), 128](x, out, x.shape[1])
        return out
