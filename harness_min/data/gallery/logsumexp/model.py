"""The log of each row's sum of exponentials. This file declares one size, and nothing more."""

import torch

rows, cols = 4, 1024


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.logsumexp(x, dim=1)


def get_inputs():
    return [torch.randn(rows, cols)]


def get_init_inputs():
    return []
