"""A block for each row and a thread for each column, which ends at 1,024 columns."""

import torch

from harness_min import cuda

lib = cuda.compile("""
__global__ void multiply(const float* a, const float* b, float* out, int rows, int cols,
                         int a_row, int a_col, int b_row, int b_col) {
  int col = threadIdx.x;
  int row = blockIdx.x;
  if (row < rows && col < cols)
    out[row * cols + col] = a[row * a_row + col * a_col] * b[row * b_row + col * b_col];
}
""")


class ModelNew(torch.nn.Module):
    def forward(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        rows, cols = a.shape
        out = a.new_empty(rows, cols)
        lib.multiply[rows, cols](a, b, out, rows, cols, *a.stride(), *b.stride())
        return out
