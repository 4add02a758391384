"""Changes an input, exactly as the reference does."""

import torch

from harness_min import cuda

lib = cuda.compile("""
__global__ void axpy(const float* x, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] += 2.0f * x[i];
}
""")


class ModelNew(torch.nn.Module):
    def forward(self, x, y):
        assert x.is_contiguous() and y.is_contiguous()
        lib.axpy[(len(x) + 255) // 256, 256](x, y, len(x))
        return y
