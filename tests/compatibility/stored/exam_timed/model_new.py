import torch, triton, triton.language as tl

@triton.jit
def row(x_ptr, y_ptr, weight_ptr, out_ptr, cols, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    mask, offsets = column < cols, tl.program_id(0) * cols + column
    x = tl.load(x_ptr + offsets, mask=mask, other=0).to(tl.float32)
    y = tl.load(y_ptr + offsets, mask=mask, other=0).to(tl.float32)
    weight = tl.load(weight_ptr + column, mask=mask).to(tl.float32)
    h = tl.maximum(x, y) - 1
    inside, top = tl.where(mask, h, 0), tl.max(tl.where(mask, h, -float('inf')))
    s = top - tl.min(tl.where(mask, h, float('inf')))
    tl.store(out_ptr + offsets, h / (1 + tl.abs(s)) * weight, mask=mask)

class ModelNew(torch.nn.Module):
    def forward(self, x, y, weight):
        out, (rows, cols) = torch.empty_like(x), x.shape
        row[(rows,)](x, y, weight, out, cols, triton.next_power_of_2(cols), num_warps=8)
        return out
