"""A rotary kernel follows the token stride, and takes the heads to be adjacent.

https://github.com/vllm-project/vllm/pull/17091
"""

import torch
import triton
import triton.language as tl

MENDED = tl.constexpr(False)


@triton.jit
def rope(x_ptr, angle_ptr, out_ptr, stride, half, BLOCK: tl.constexpr):
    token, head, i = tl.program_id(0), tl.program_id(1), tl.arange(0, BLOCK)
    x_ptr += token * stride + head * 2 * half + i
    out_ptr += (token * tl.num_programs(1) + head) * 2 * half + i
    a, b = tl.load(x_ptr, i < half), tl.load(x_ptr + half, i < half)
    angle = tl.load(angle_ptr + token * half + i, i < half)
    tl.store(out_ptr, a * tl.cos(angle) - b * tl.sin(angle), i < half)
    tl.store(out_ptr + half, b * tl.cos(angle) + a * tl.sin(angle), i < half)


class ModelNew(torch.nn.Module):
    def forward(self, x, angles):
        x = x.contiguous() if MENDED or x.stride(2) != 1 else x
        out, half = x.new_empty(x.shape), x.shape[2] // 2
        rope[x.shape[:2]](
            x, angles.contiguous(), out, x.stride(0), half, triton.next_power_of_2(half)
        )
        return out
