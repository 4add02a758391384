"""The entry point for 4-bit weights: the CUDA kernel on Hopper, and the Triton one elsewhere.

model.py's `pack` puts a layer's whole numbers into the words that both kernels read.
"""

import torch

from harness_min.kernels.int4_gemm import cuda_1_registers, triton_1_unpack
from harness_min.kernels.shared import hopper


class ModelNew(triton_1_unpack.ModelNew):
    def multiply(
        self, x: torch.Tensor, words: torch.Tensor, scales: torch.Tensor, zeros: torch.Tensor
    ) -> torch.Tensor:
        multiply = cuda_1_registers.multiply if hopper.runs(x) else super().multiply
        return multiply(x, words, scales, zeros)
