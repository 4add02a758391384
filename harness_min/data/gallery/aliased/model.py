"""Halve one tensor in place and subtract another, which the caller makes the same one."""

import torch

n = 2048


class Model(torch.nn.Module):
    def forward(self, x, y):
        return x.mul_(0.5) - 3 * y


def get_inputs():
    x = torch.randn(n)
    return [x, x]


def get_init_inputs():
    return []
