import torch

rows, cols = 4096, 1024
cpu_shape = {"rows": 4, "cols": 256}
extra_shapes = [{"rows": 5, "cols": 45}, {"rows": 64, "cols": 1}, {"rows": 6, "cols": 4500}]
fixed_shape, layouts = True, "contiguous"  # only the inputs declared here are tried
finite_inputs = True


class Model(torch.nn.Module):
    def forward(self, x, weight):
        return (x * weight).amax(dim=1)


def get_inputs():
    return [torch.rand(rows, cols), torch.rand(cols)]


def get_init_inputs():
    return []
