"""Log-probabilities at a temperature of 0.7."""

import torch

rows, cols = 16384, 8192
cpu_shape = {"rows": 4, "cols": 1024}
extra_shapes = [{"rows": 5, "cols": 781}, {"rows": 1, "cols": 1}, {"rows": 2, "cols": 8192}]
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.log_softmax(x.float() / 0.7, dim=-1).to(x.dtype)


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(rows, cols, dtype=torch.bfloat16)]


def get_init_inputs() -> list[int]:
    return []
