"""torch.compile in the mode that captures a CUDA graph, as our top rung does."""

import torch

from harness_min.kernels.decoder_layer.model import Model


class ModelNew(Model):
    forward = torch.compile(Model.forward, mode="reduce-overhead", dynamic=False)
