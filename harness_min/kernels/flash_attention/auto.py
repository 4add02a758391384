"""Attention's entry point: CUDA kernels on Hopper, tiled by shape, and Triton ones anywhere else.

It takes bf16 or fp16, any strides, grouped heads, and head sizes up to 256. It has a backward pass.
"""

import functools

import torch

from harness_min.kernels.attention_training import cuda_1_hopper, triton_1_recompute
from harness_min.kernels.shared import attention, attention_forward, hopper


class ModelNew(torch.nn.Module):
    def __init__(self, *, huge_scores: bool = False) -> None:
        """In the CUDA kernels, scores past 2^31 give NaN. With `huge_scores` they stay finite
        there too, for one more instruction on each score."""
        super().__init__()
        self._forward = functools.partial(attention_forward.forward, huge_scores=huge_scores)
        self._backward = functools.partial(cuda_1_hopper.backward, huge_scores=huge_scores)

    def forward(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool
    ) -> torch.Tensor:
        forward: attention.Forward = triton_1_recompute.forward
        backward: attention.Backward = triton_1_recompute.backward
        if hopper.runs(q) and q.shape[-1] % 8 == 0:  # TMA's rows start on 16 bytes
            forward = self._forward
            if q.shape[-1] <= cuda_1_hopper.LARGEST_HEAD:
                backward = self._backward
        return attention.attend(q, k, v, causal, forward, backward)
