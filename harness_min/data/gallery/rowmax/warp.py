"""One warp for each row. Its output is made of copies of inputs, and rightly so."""

import torch

from harness_min import cuda

lib = cuda.compile("""
__global__ void rowmax(const float* x, float* out, int cols) {
  float best = -INFINITY;
  for (int col = threadIdx.x; col < cols; col += 32)
    best = fmaxf(best, x[blockIdx.x * cols + col]);
  for (int step = 16; step; step /= 2) best = fmaxf(best, __shfl_down_sync(~0u, best, step));
  if (threadIdx.x == 0) out[blockIdx.x] = best;
}
""")


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        rows, cols = x.shape
        out = x.new_empty(rows)
        lib.rowmax[rows, 32](x, out, cols)
        return out
