"""A second block reduction overwrites the shared memory of the first.

https://github.com/ggml-org/llama.cpp/pull/26385
"""

import torch

from harness_min import cuda

MENDED = False
SOURCE = """
__device__ float reduce(float v, bool is_max, float* partial) {
  for (int m = 16; m > 0; m /= 2) {
    float other = __shfl_xor_sync(0xffffffff, v, m);
    v = is_max ? fmaxf(v, other) : v + other;
  }
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = v;
  __syncthreads();
  return is_max ? fmaxf(partial[0], partial[1]) : partial[0] + partial[1];
}

__global__ void softmax(const float* x, float* out, int cols) {
  __shared__ float partial[2];
  x += blockIdx.x * cols, out += blockIdx.x * cols;
  float top = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < cols; i += 64) top = fmaxf(top, x[i]);
  top = reduce(top, true, partial);
  for (int i = threadIdx.x; i < cols; i += 64) sum += expf(x[i] - top);
  if (MENDED) __syncthreads();
  sum = reduce(sum, false, partial);
  for (int i = threadIdx.x; i < cols; i += 64) out[i] = expf(x[i] - top) / sum;
}
"""
lib = cuda.compile(SOURCE, [f"-DMENDED={int(MENDED)}"])


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        out = torch.empty_like(x)
        lib.softmax[len(x), 64](x, out, x.shape[1])
        return out
