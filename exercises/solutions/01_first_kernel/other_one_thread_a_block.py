"""Wasteful, since each warp has one lane at work, but parallel."""

import torch

from harness_min import cuda

lib = cuda.compile("""
__global__ void softplus(const float* x, float* out, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    out[i] = fmaxf(x[i], 0) + log1pf(expf(-fabsf(x[i])));
  }
}
""")


class ModelNew(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.contiguous()
        out = torch.empty_like(x)
        n = x.numel()
        lib.softplus[64, 1](x, out, n)
        return out
