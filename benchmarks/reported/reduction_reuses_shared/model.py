import torch

rows, cols = 16, 256


class Model(torch.nn.Module):
    def forward(self, x):
        return x.softmax(-1)


def get_inputs():
    return [torch.randn(rows, cols)]


def get_init_inputs():
    return []
