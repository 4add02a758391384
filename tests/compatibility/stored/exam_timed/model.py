"""Write ModelNew with your own kernels, in Triton or CUDA C++, for any size."""

import torch

rows, cols = 16384, 4096
cpu_shape = {"rows": 4, "cols": 512}
extra_shapes = [{"rows": 48, "cols": 3}, {"rows": 1, "cols": 1}, {"rows": 3, "cols": 5003}]


class Model(torch.nn.Module):
    def forward(self, x, y, weight):
        x, y, weight = x.float(), y.float(), weight.float()
        h = torch.maximum(x, y) - 1
        s = h.amax(dim=1, keepdim=True) - h.amin(dim=1, keepdim=True)
        out = h / (1 + s.abs()) * weight
        return out.to(torch.bfloat16)


def get_inputs():
    shapes = (rows, cols), (rows, cols), (cols,)
    return [torch.randn(shape, dtype=torch.bfloat16) for shape in shapes]


def get_init_inputs():
    return []
