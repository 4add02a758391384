import torch

steps, channels = 16, 128


class Model(torch.nn.Module):
    def forward(self, x, decay):
        state, states = torch.zeros_like(x[0]), []
        for step, factor in zip(x, decay.sigmoid(), strict=True):
            state = state * factor + step
            states.append(state)
        return torch.stack(states)


def get_inputs():
    return [torch.randn(steps, channels), torch.randn(steps)]


def get_init_inputs():
    return []
