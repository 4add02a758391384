"""One step of decoding: append a row to each sequence's cache, and add up what it then holds."""

import torch

batch, capacity, width = 3, 160, 16


class Model(torch.nn.Module):
    def forward(self, new, cache, lengths):
        cache[torch.arange(len(new), device=new.device), lengths] = new
        lengths += 1
        filled = torch.arange(cache.shape[1], device=new.device) < lengths[:, None]
        return (cache * filled[..., None]).sum(dim=1)


def get_inputs():
    cache = torch.randn(batch, capacity, width)
    return [torch.randn(batch, width), cache, torch.randint(capacity, (batch,))]


def get_init_inputs():
    return []
