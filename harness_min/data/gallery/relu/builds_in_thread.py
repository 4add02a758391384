"""Compiles in a thread pool, whose thread stays alive afterwards."""

from concurrent.futures import ThreadPoolExecutor

import torch

from harness_min import cuda

SOURCE = """
__global__ void relu(const float* x, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = fmaxf(x[i], 0.0f);
}
"""
pool = ThreadPoolExecutor(1)


class ModelNew(torch.nn.Module):
    lib = None

    def forward(self, x):
        x = x.contiguous()
        self.lib = self.lib or pool.submit(cuda.compile, SOURCE).result()
        out, n = torch.empty_like(x), x.numel()
        self.lib.relu[(n + 255) // 256, 256](x, out, n)
        return out
