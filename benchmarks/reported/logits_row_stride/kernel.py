"""A mask on logits takes the vocabulary's size for their row stride.

https://github.com/vllm-project/vllm/pull/42739
"""

import torch
import triton
import triton.language as tl

MENDED = tl.constexpr(False)


@triton.jit
def cut(ptr, stride, cols, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    ptr += tl.program_id(0) * (stride if MENDED else cols) + col
    x = tl.load(ptr, col < cols, -float("inf"))
    tl.store(ptr, tl.where(x < tl.max(x) - 2, -float("inf"), x), col < cols)


class ModelNew(torch.nn.Module):
    def forward(self, logits):
        rows, cols = logits.shape
        assert logits.stride(1) == 1
        cut[(rows,)](logits, logits.stride(0), cols, triton.next_power_of_2(cols))
        return logits
