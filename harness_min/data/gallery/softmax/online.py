"""Online softmax: a running maximum and sum for each lane, with the fast exponential."""

import torch

from harness_min import cuda

lib = cuda.compile("""
__global__ void softmax(const float* x, float* out, int cols) {
  x += blockIdx.x * cols, out += blockIdx.x * cols;
  float best = -3e38f, sum = 0.0f;
  for (int col = threadIdx.x; col < cols; col += 32) {
    float next = fmaxf(best, x[col]);
    sum = sum * __expf(best - next) + __expf(x[col] - next);
    best = next;
  }
  for (int step = 16; step; step /= 2) {
    float other = __shfl_xor_sync(~0u, best, step), next = fmaxf(best, other);
    sum = sum * __expf(best - next) + __shfl_xor_sync(~0u, sum, step) * __expf(other - next);
    best = next;
  }
  for (int col = threadIdx.x; col < cols; col += 32) out[col] = __expf(x[col] - best) / sum;
}
""")


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        out = torch.empty_like(x)
        lib.softmax[len(x), 32](x, out, x.shape[1])
        return out
