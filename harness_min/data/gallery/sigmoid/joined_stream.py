"""Uses a second stream properly: each stream waits for the other."""

import torch
import triton
import triton.language as tl


@triton.jit
def sigmoid(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, mask=i < n)
    tl.store(out_ptr + i, tl.sigmoid(x), mask=i < n)


side = torch.cuda.Stream()


class ModelNew(torch.nn.Module):
    def forward(self, x):
        x = x.contiguous()
        out, current = torch.empty_like(x), torch.cuda.current_stream()
        side.wait_stream(current)
        with torch.cuda.stream(side):
            sigmoid[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), BLOCK=1024)
        current.wait_stream(side)
        return out
