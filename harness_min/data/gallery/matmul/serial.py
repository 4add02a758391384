"""Sums each dot product one term at a time, and backwards."""

import torch

from harness_min import cuda

lib = cuda.compile("""
__global__ void matmul(const float* a, const float* b, float* out, int m, int k, int n) {
  int row = blockIdx.y * 16 + threadIdx.y, col = blockIdx.x * 16 + threadIdx.x;
  if (row >= m || col >= n) return;
  float sum = 0.0f;
  for (int i = k - 1; i >= 0; i--) sum += a[row * k + i] * b[i * n + col];
  out[row * n + col] = sum;
}
""")


class ModelNew(torch.nn.Module):
    def forward(self, a, b):
        a, b = a.contiguous(), b.contiguous()
        (m, k), n = a.shape, b.shape[1]
        out = a.new_empty(m, n)
        lib.matmul[((n + 15) // 16, (m + 15) // 16), (16, 16)](a, b, out, m, k, n)
        return out
