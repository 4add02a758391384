"""Subtract a moving average of the rows seen so far, which the module keeps between calls."""

import torch

rows, cols = 8, 256


class Model(torch.nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.register_buffer("average", torch.zeros(cols))

    def forward(self, x):
        self.average.lerp_(x.mean(dim=0), 0.1)
        return x - self.average


def get_inputs():
    return [torch.randn(rows, cols)]


def get_init_inputs():
    return [cols]
