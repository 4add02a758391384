import torch

rows, cols = 16, 256


class Model(torch.nn.Module):
    def forward(self, logits):
        return logits.masked_fill_(logits < logits.amax(-1, keepdim=True) - 2, -torch.inf)


def get_inputs():
    return [torch.randn(rows, cols)]


def get_init_inputs():
    return []
