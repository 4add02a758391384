import torch

rows, cols = 16, 256


class Model(torch.nn.Module):
    def forward(self, x):
        scale = x.abs().amax(-1, keepdim=True).clamp(min=1e-10) / 448
        return x / scale


def get_inputs():
    return [torch.randn(rows, cols)]


def get_init_inputs():
    return []
