"""The output inherits a transposed input's strides."""

import torch

from harness_min import cuda

lib = cuda.compile("""
__global__ void multiply(const float* a, const float* b, float* out, int rows, int cols,
                         int a_row, int a_col, int b_row, int b_col) {
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < rows && col < cols)
    out[row * cols + col] = a[row * a_row + col * a_col] * b[row * b_row + col * b_col];
}
""")


class ModelNew(torch.nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        rows, cols = a.shape
        out = torch.empty_like(a)
        grid = ((cols + 31) // 32, (rows + 7) // 8)
        lib.multiply[grid, (32, 8)](a, b, out, rows, cols, *a.stride(), *b.stride())
        return out
