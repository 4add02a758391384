"""Adds partial sums atomically, so the last bits may change from run to run."""

import torch

from harness_min import cuda

lib = cuda.compile("""
__global__ void mse(const float* x, const float* y, float* out, int n) {
  float sum = 0.0f;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    sum += (x[i] - y[i]) * (x[i] - y[i]);
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) atomicAdd(out, sum / n);
}
""")


class ModelNew(torch.nn.Module):
    def forward(self, x, y):
        x, y = x.contiguous(), y.contiguous()
        out, n = x.new_zeros(()), x.numel()
        lib.mse[(n + 4095) // 4096, 256](x, y, out, n)
        return out
