"""SwiGLU in bf16, forward and backward."""

import torch

rows, cols = 8192, 14336
backward = True
cpu_shape = {"rows": 4, "cols": 2048}
extra_shapes = [{"rows": 7, "cols": 781}, {"rows": 1, "cols": 1}, {"rows": 3, "cols": 4099}]
# The MLPs of Llama 3.2 1B and Llama 3 8B, and of Qwen2.5 0.5B and 7B.
timed_shapes = [{"rows": 8192, "cols": width} for width in (8192, 14336, 4864, 18944)]
bytes_moved = (3 + 5) * rows * cols * 2  # two in and one out; then three in and two out
flops = (5 + 12) * rows * cols


class Model(torch.nn.Module):
    def forward(self, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(gate) * up


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(rows, cols, dtype=torch.bfloat16) for _ in range(2)]


def get_init_inputs() -> list[int]:
    return []
