import torch

rows, cols = 16, 256


class Model(torch.nn.Module):
    def forward(self, a, b):
        return torch.nn.functional.silu(a) * b


def get_inputs():
    return [torch.randn(rows, cols), torch.randn(rows, cols)]


def get_init_inputs():
    return []
