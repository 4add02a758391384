"""Four steps of a three-point mean along each row."""

import torch

rows, cols = 4, 128
extra_shapes = [{"cols": 1}, {"cols": 33}, {"rows": 3, "cols": 100}]
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for _ in range(4):
            padded = torch.cat([x[:, :1], x, x[:, -1:]], dim=1)
            x = (padded[:, :-2] + x + padded[:, 2:]) / 3
        return x


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(rows, cols)]


def get_init_inputs() -> list[int]:
    return []
