"""Cross-entropy at any shape. On an NVIDIA GPU, shared/rows.py sizes a team of threads to the row.

Nothing is written back, so a row need not be kept. Where many long rows fill the GPU by themselves,
streaming each through one block beats a cluster.
"""

import torch

from harness_min.kernels.cross_entropy import triton_4_prefetch
from harness_min.kernels.shared import rows
from harness_min.kernels.shared.tiles import as_rows, multiprocessors

LONG = 32768  # the most 16-bit logits that one block holds, with room for another on its SM


class ModelNew(triton_4_prefetch.ModelNew):
    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        count, cols = logits.shape
        # Triton loads 16 bytes at a time only if the rows' length is a multiple of 16.
        streams = cols > LONG and cols % 16 == 0 and count >= 2 * multiprocessors(logits)
        if rows.suits(logits) and target.shape == (count,) and not streams:
            loss = logits.new_empty(count, dtype=torch.float32)
            if rows.launch("cross_entropy", as_rows(logits), loss, target.long().contiguous()):
                return loss
        return super().forward(logits, target)
