import torch

rows, cols = 16, 256


class Model(torch.nn.Module):
    def forward(self, x, w):
        padded = torch.nn.functional.pad(x, (2, 2))
        return padded[:, :-4] * w[0] + x * w[1] + padded[:, 4:] * w[2]


def get_inputs():
    return [torch.randn(rows, cols, requires_grad=True), torch.randn(3)]


def get_init_inputs():
    return []
