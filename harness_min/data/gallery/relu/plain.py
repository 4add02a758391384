"""One thread for each element, with a guard."""

import torch

from harness_min import cuda

lib = cuda.compile("""
__global__ void relu(const float* x, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = fmaxf(x[i], 0.0f);
}
""")


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        out, n = torch.empty_like(x), x.numel()
        lib.relu[(n + 255) // 256, 256](x, out, n)
        return out
