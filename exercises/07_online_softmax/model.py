"""Softmax over the rows of a bf16 matrix, some of them very long."""

import torch

rows, cols = 8192, 16384
masked = 0  # how many scores at the start of each row are -inf
rise = 0  # added to the scores from left to right, so that the maximum comes late
cpu_shape = {"rows": 2, "cols": 1024}
extra_shapes = [
    {"rows": 3, "cols": 781},
    {"rows": 2, "cols": 50257, "rise": 8},
    {"rows": 1, "cols": 70001, "masked": 66000},
]
bytes_moved = 2 * rows * cols * 2
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.softmax(x, dim=-1)


def get_inputs() -> list[torch.Tensor]:
    x = torch.randn(rows, cols, dtype=torch.bfloat16).add_(torch.linspace(0, rise, cols))
    x[:, :masked] = -torch.inf
    return [x]


def get_init_inputs() -> list[int]:
    return []
