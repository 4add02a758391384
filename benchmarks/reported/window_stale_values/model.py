import torch

batch, length, dim = 4, 64, 32


class Model(torch.nn.Module):
    def forward(self, q, k, v):
        k, v = k[:, -24:], v[:, -24:]
        return ((k @ q[..., None]).mul(0.2).softmax(1) * v).sum(1)


def get_inputs():
    return [torch.randn(batch, dim), *(torch.randn(batch, length, dim) for _ in range(2))]


def get_init_inputs():
    return []
