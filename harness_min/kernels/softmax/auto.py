"""Softmax at any shape. On an NVIDIA GPU, shared/rows.py sizes a team of threads to the row."""

import torch

from harness_min.kernels.shared import rows
from harness_min.kernels.shared.tiles import as_rows
from harness_min.kernels.softmax import triton_2_online


class ModelNew(triton_2_online.ModelNew):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if rows.suits(x) and rows.launch("softmax", as_rows(x), out := x.new_empty(x.shape)):
            return out
        return super().forward(x)
