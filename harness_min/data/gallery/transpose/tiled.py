"""Only moves data, through shared memory, because that is the whole problem."""

import torch

from harness_min import cuda

lib = cuda.compile("""
__global__ void transpose(const float* x, float* out, int rows, int cols) {
  __shared__ float tile[32][33];
  int row = blockIdx.y * 32 + threadIdx.y, col = blockIdx.x * 32 + threadIdx.x;
  tile[threadIdx.y][threadIdx.x] = row < rows && col < cols ? x[row * cols + col] : 0.0f;
  __syncthreads();
  row = blockIdx.y * 32 + threadIdx.x, col = blockIdx.x * 32 + threadIdx.y;
  if (row < rows && col < cols) out[col * rows + row] = tile[threadIdx.x][threadIdx.y];
}
""")


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        rows, cols = x.shape
        out = x.new_empty(cols, rows)
        lib.transpose[((cols + 31) // 32, (rows + 31) // 32), (32, 32)](x, out, rows, cols)
        return out
