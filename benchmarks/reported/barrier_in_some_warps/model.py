import torch

rows, cols = 16, 256


class Model(torch.nn.Module):
    def forward(self, x):
        return x - x.mean(-1, keepdim=True)


def get_inputs():
    return [torch.randn(rows, cols)]


def get_init_inputs():
    return []
