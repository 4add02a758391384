"""A language model's last layer and its mean loss, in bf16. A target of -100 is left out."""

import torch

tokens, hidden, vocabulary = 8192, 4096, 128256  # Llama 3.1 8B
ignored = 0  # how many tokens have the target -100
backward = True
cpu_shape = {"tokens": 12, "hidden": 64, "vocabulary": 200}
extra_shapes = [
    {"tokens": 1, "hidden": 8, "vocabulary": 2},
    {"tokens": 7, "hidden": 45, "vocabulary": 781, "ignored": 2},  # no row starts on 16 bytes
    {"tokens": 3, "hidden": 16, "vocabulary": 8200},  # a row of logits longer than a block
]
timed_shapes = [{"tokens": 8192, "hidden": size, "vocabulary": 128256} for size in (4096, 2048)]
bytes_moved = 2 * (tokens + vocabulary) * hidden * 2 + tokens * 8  # each matrix, and its gradient
flops = 3 * 2 * tokens * hidden * vocabulary  # the logits, and two gradients


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor, weight: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        logits = torch.nn.functional.linear(x, weight)
        wide = logits.to(torch.promote_types(logits.dtype, torch.float32))
        return torch.nn.functional.cross_entropy(wide, target)


def get_inputs() -> list[torch.Tensor]:
    target = torch.randint(vocabulary, (tokens,))
    target[:ignored] = -100
    weight = torch.randn(vocabulary, hidden, dtype=torch.bfloat16).div_(hidden**0.5)
    return [torch.randn(tokens, hidden, dtype=torch.bfloat16), weight, target]


def get_init_inputs() -> list[int]:
    return []
