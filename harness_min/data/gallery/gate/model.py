"""A sigmoid gate on rows of values, with the gradients of both."""

import torch

rows, cols = 4, 512


class Model(torch.nn.Module):
    def forward(self, x, gate):
        return x * torch.sigmoid(gate)


def get_inputs():
    return [torch.randn(rows, cols, requires_grad=True) for _ in range(2)]


def get_init_inputs():
    return []
