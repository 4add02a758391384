"""ReLU, on inputs that happen never to be negative."""

import torch

rows, cols = 1024, 2048
cpu_shape = {"rows": 4, "cols": 1024}
extra_shapes = [{"rows": 3, "cols": 1001}]


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x)


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
