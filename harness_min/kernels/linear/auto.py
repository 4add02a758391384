"""The entry point for a linear layer: CUDA for bf16 on Hopper, and Triton for all else.

It takes x with any leading axes, a weight as `nn.Linear` stores it, and an optional bias, in any
strides. It has a backward pass.
"""

import torch

from harness_min.kernels.linear import cuda_1_tiles, triton_1_strided
from harness_min.kernels.linear.layer import MultiplyInto, linear
from harness_min.kernels.shared import hopper


def product_for(x: torch.Tensor) -> MultiplyInto:
    if x.dtype == torch.bfloat16 and hopper.runs(x):
        return cuda_1_tiles.multiply_into
    return triton_1_strided.multiply_into


class ModelNew(torch.nn.Module):
    def forward(
        self, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
    ) -> torch.Tensor:
        return linear(product_for(x), x, weight, bias)
