"""One dimension, with a division to recover the row and the column."""

import torch

from harness_min import cuda

lib = cuda.compile("""
__global__ void multiply(const float* a, const float* b, float* out, int rows, int cols,
                         int a_row, int a_col, int b_row, int b_col) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int row = i / cols, col = i % cols;
  if (row < rows) out[i] = a[row * a_row + col * a_col] * b[row * b_row + col * b_col];
}
""")


class ModelNew(torch.nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        rows, cols = a.shape
        out = a.new_empty(rows, cols)
        grid = (rows * cols + 255) // 256
        lib.multiply[grid, 256](a, b, out, rows, cols, *a.stride(), *b.stride())
        return out
