import torch

rows, cols = 16, 256


class Model(torch.nn.Module):
    def forward(self, logits, target):
        return torch.nn.functional.cross_entropy(logits, target, reduction="none")


def get_inputs():
    return [torch.randn(rows, cols, requires_grad=True), torch.randint(cols, (rows,))]


def get_init_inputs():
    return []
