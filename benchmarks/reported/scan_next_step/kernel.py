"""A scan writes the next step's coefficient to shared memory while others still read this one.

https://github.com/ggml-org/llama.cpp/pull/24360
"""

import torch

from harness_min import cuda

MENDED = False
SOURCE = """
__global__ void scan(const float* x, const float* decay, float* out, int steps, int channels) {
  __shared__ float factor;
  int c = blockIdx.x * 128 + threadIdx.x;
  float state = 0;
  for (int t = 0; t < steps; ++t) {
    if (threadIdx.x == 0) factor = 1 / (1 + expf(-decay[t]));
    __syncthreads();
    if (c < channels) out[t * channels + c] = state = state * factor + x[t * channels + c];
    if (MENDED) __syncthreads();
  }
}
"""
lib = cuda.compile(SOURCE, [f"-DMENDED={int(MENDED)}"])


class ModelNew(torch.nn.Module):
    def forward(self, x, decay):
        x = x.contiguous()
        out = torch.empty_like(x)
        lib.scan[-(-x.shape[1] // 128), 128](x, decay.contiguous(), out, *x.shape)
        return out
