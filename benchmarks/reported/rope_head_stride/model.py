import torch

tokens, heads, dim = 8, 4, 32


class Model(torch.nn.Module):
    def forward(self, x, angles):
        a, b = x.chunk(2, -1)
        cos, sin = angles.cos()[:, None], angles.sin()[:, None]
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def get_inputs():
    return [torch.randn(tokens, heads, dim), torch.rand(tokens, dim // 2)]


def get_init_inputs():
    return []
