import torch

rows, cols, group = 8, 256, 128


class Model(torch.nn.Module):
    def forward(self, x, weight, scales):
        return (weight * scales.repeat_interleave(weight.shape[1] // scales.shape[1], 1)) @ x


def get_inputs():
    weight = torch.randint(-8, 8, (rows, cols), dtype=torch.int8)
    return [torch.randn(cols), weight, torch.rand(rows, cols // group)]


def get_init_inputs():
    return []
