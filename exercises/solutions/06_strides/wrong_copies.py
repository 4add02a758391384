"""The values are right, but PyTorch first copies each view."""

import torch

from harness_min import cuda

lib = cuda.compile("""
__global__ void multiply(const float* a, const float* b, float* out, int rows, int cols) {
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  int i = row * cols + col;
  if (row < rows && col < cols) out[i] = a[i] * b[i];
}
""")


class ModelNew(torch.nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        a, b = a.contiguous(), b.contiguous()
        rows, cols = a.shape
        out = torch.empty_like(a)
        grid = ((cols + 31) // 32, (rows + 7) // 8)
        lib.multiply[grid, (32, 8)](a, b, out, rows, cols)
        return out
