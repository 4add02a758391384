"""Paged decoding's entry point: the CUDA kernel on Hopper, and the Triton one anywhere else."""

import torch

from harness_min.kernels.paged_decode import cuda_1_shares, triton_1_split
from harness_min.kernels.shared import hopper


class ModelNew(torch.nn.Module):
    def forward(
        self,
        q: torch.Tensor,
        k: torch.Tensor,
        v: torch.Tensor,
        k_cache: torch.Tensor,
        v_cache: torch.Tensor,
        table: torch.Tensor,
        lengths: torch.Tensor,
    ) -> torch.Tensor:
        fast = hopper.runs(q) and cuda_1_shares.takes(k_cache) and cuda_1_shares.takes(v_cache)
        decode = cuda_1_shares.decode if fast else triton_1_split.decode
        return decode(q, k, v, k_cache, v_cache, table, lengths)
