"""The same launches, captured once as a CUDA graph. One call of the driver then starts them all.

A graph holds addresses. So the inputs are copied in and the result is copied out, the intermediates
keep their memory between calls, and a new shape or a moved weight needs a new capture.
"""

import torch

from harness_min import Unsupported
from harness_min.kernels.decoder_layer.cuda_1_epilogues import ModelNew as Layer

if torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0):
    raise Unsupported("wgmma exists on compute capability 9.0 alone.")


class ModelNew(Layer):
    captured_for: object = None

    @torch.no_grad()
    def forward(self, x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
        if x.is_meta or not x.is_cuda or not x.numel():  # an offline build runs nothing
            return super().forward(x, cos, sin)
        inputs, weights = (x, cos, sin), [weight.data_ptr() for weight in self.parameters()]
        key = [(each.shape, each.dtype, each.device) for each in inputs], weights
        if key != self.captured_for:
            self.captured_for = None  # if the capture fails, there is no graph to go back to
            super().forward(*inputs)  # loads the kernels, and refuses bad inputs
            self.inputs = [each.new_empty(each.shape) for each in inputs]
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=torch.cuda.Stream(x.device)):
                self.result = super().forward(*self.inputs)
            self.captured_for = key
        for held, new in zip(self.inputs, inputs, strict=True):
            held.copy_(new)
        self.graph.replay()
        return self.result.clone()  # or the next call would overwrite this one's result
