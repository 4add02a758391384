"""The entry point for an FP8 product: the CUDA kernel on Hopper, and the Triton one elsewhere."""

import torch

from harness_min.kernels.fp8_gemm import cuda_1_tiles, triton_1_scaled
from harness_min.kernels.shared import hopper


class ModelNew(triton_1_scaled.ModelNew):
    def multiply(
        self,
        x: torch.Tensor,
        weight: torch.Tensor,
        x_scales: torch.Tensor,
        weight_scales: torch.Tensor,
    ) -> torch.Tensor:
        if hopper.runs(x):
            return cuda_1_tiles.multiply(x, weight, x_scales, weight_scales, self.fast_accumulation)
        return super().multiply(x, weight, x_scales, weight_scales)
