import torch

keys, dim = 16, 64


class Model(torch.nn.Module):
    def forward(self, k, q):
        return 50 * torch.tanh(k @ q / 8 / 50)


def get_inputs():
    return [torch.randn(keys, dim), torch.randn(dim)]


def get_init_inputs():
    return []
