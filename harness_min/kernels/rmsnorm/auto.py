"""RMSNorm at any shape. On an NVIDIA GPU, shared/rows.py sizes a team of threads to the row."""

import torch

from harness_min.kernels.rmsnorm.triton_3_cache_hints import EPS, rmsnorm
from harness_min.kernels.shared import rows


class ModelNew(torch.nn.Module):
    def __init__(self, eps: float = EPS) -> None:
        super().__init__()
        self.eps = eps

    def forward(self, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return rows.normalise("rmsnorm", rmsnorm, x, [weight.contiguous()], self.eps)
