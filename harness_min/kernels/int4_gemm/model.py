"""A linear layer with 4-bit weights: each group of 128 along k has a scale and a zero point."""

import torch

m, n, k = 16, 28672, 4096
cpu_shape = {"m": 5, "n": 64, "k": 256}
extra_shapes = [
    {"m": 1, "n": 1, "k": 128},
    {"m": 3, "n": 45, "k": 384},  # an odd number of groups, and no row of scales on 16 bytes
    {"m": 70, "n": 136, "k": 128},
]
timed_shapes = [{"m": 1}, {"m": 4}, {"m": 16}]
bytes_moved = n * k // 2 + n * (k // 128) * 3 + (m * k + m * n) * 2
flops = 2 * m * n * k


def pack(values: torch.Tensor) -> torch.Tensor:
    """Pack (n, k) whole numbers from 0 to 15 into (k / 128, n, 16) words. Do this once, offline.

    Group comes before row, so a tile's step is one run of memory. In a group, value number
    32 * word + 8 * pair + 2 * lane + half goes to bit 4 * pair + 16 * half of word 4 * lane + word.
    So a lane reads 16 bytes, and one mask takes out a pair as the tensor cores want it.
    """
    split = torch.unflatten(values.int(), 1, (-1, 4, 4, 4, 2))  # group, word, pair, lane, half
    words = (split << shifts(values.device)).sum(dim=(3, 5), dtype=torch.int32)
    return words.permute(1, 0, 3, 2).flatten(2).contiguous()


def unpack(words: torch.Tensor) -> torch.Tensor:
    split = torch.unflatten(words, 2, (4, 4)).permute(1, 0, 3, 2)[:, :, :, None, :, None]
    return (split >> shifts(words.device) & 15).flatten(1)


def shifts(device: torch.device) -> torch.Tensor:
    return torch.arange(0, 32, 4, dtype=torch.int32, device=device).view(2, 1, 4).permute(2, 1, 0)


class Model(torch.nn.Module):
    def forward(
        self, x: torch.Tensor, words: torch.Tensor, scales: torch.Tensor, zeros: torch.Tensor
    ) -> torch.Tensor:
        """`scales` and `zeros` are (k / 128, n). A zero point is the low four bits of its byte."""
        values = unpack(words).unflatten(1, (-1, 128)) - (zeros & 15).t()[..., None]
        weight = values.to(x.dtype) * scales.t()[..., None]
        return torch.nn.functional.linear(x, weight.flatten(1))


def get_inputs() -> list[torch.Tensor]:
    return [
        torch.randn(m, k, dtype=torch.bfloat16),
        torch.randint(-(2**31), 2**31, (k // 128, n, 16), dtype=torch.int32),
        ((0.5 + torch.rand(k // 128, n)) / 256).to(torch.bfloat16),
        torch.randint(16, (k // 128, n), dtype=torch.uint8),
    ]


def get_init_inputs() -> list[int]:
    return []
