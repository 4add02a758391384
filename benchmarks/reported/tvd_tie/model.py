import torch

rows, cols = 16, 256


class Model(torch.nn.Module):
    def forward(self, p, q):
        return 0.5 * (p - q).abs().sum(-1)


def get_inputs():
    p, q = (torch.randn(rows, cols).softmax(-1) for _ in range(2))
    return [p.requires_grad_(), q]


def get_init_inputs():
    return []
