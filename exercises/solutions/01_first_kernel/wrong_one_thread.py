"""Right, but one thread does it all."""

import torch

from harness_min import cuda

lib = cuda.compile("""
__global__ void softplus(const float* x, float* out, int n) {
  for (int i = 0; i < n; ++i) {
    out[i] = fmaxf(x[i], 0) + log1pf(expf(-fabsf(x[i])));
  }
}
""")


class ModelNew(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.contiguous()
        out = torch.empty_like(x)
        n = x.numel()
        lib.softplus[1, 1](x, out, n)
        return out
