"""The entry point for a last layer and its loss: the chunked rung, with linear/'s best products."""

import torch

from harness_min.kernels.linear import auto as linear
from harness_min.kernels.linear.layer import MultiplyInto
from harness_min.kernels.linear_cross_entropy import triton_1_chunks


class ModelNew(triton_1_chunks.ModelNew):
    def product_for(self, x: torch.Tensor) -> MultiplyInto:
        return linear.product_for(x)
