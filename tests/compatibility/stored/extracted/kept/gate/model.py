"""Three elementwise steps, which the compiler fuses into one kernel."""

import torch


class Model(torch.nn.Module):
    def forward(self, x, y):
        return torch.relu(x + y) * y


def get_inputs():
    return [torch.randn(4096, 4096), torch.randn(4096, 4096)]


def get_init_inputs():
    return []
