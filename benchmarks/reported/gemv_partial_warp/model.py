import torch

rows, cols = 8, 1024


class Model(torch.nn.Module):
    def forward(self, w, x):
        return w @ x


def get_inputs():
    return [torch.randn(rows, cols), torch.randn(cols)]


def get_init_inputs():
    return []
