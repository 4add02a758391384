"""What torch.compile wrote for this problem, launched as its autotuner chose.

The kernels have the sizes and strides of the problem's inputs built in.
"""

import torch
import triton
import triton.language as tl


# From PyTorch's torch/_inductor/runtime/triton_helpers.py (BSD-3-Clause).
@triton.jit
def inductor_promote_to_tensor(x):
    return x + tl.zeros((1,), tl.int1)


@triton.jit
def inductor_is_floating(x):
    return inductor_promote_to_tensor(x).dtype.is_floating()


@triton.jit
def inductor_maximum(a, b):
    mask = a > b
    if inductor_is_floating(a):
        mask |= a != a
    return tl.where(mask, a, b)


# Topologically Sorted Source Nodes: [add, relu, mul], Original ATen: [aten.add, aten.relu, aten.mul]
@triton.jit
def triton_poi_fused_add_mul_relu_0(in_ptr0, in_ptr1, out_ptr0, xnumel, XBLOCK : tl.constexpr):
    xnumel = 16777216
    xoffset = tl.program_id(0) * XBLOCK
    xindex = xoffset + tl.arange(0, XBLOCK)[:]
    xmask = tl.full([XBLOCK], True, tl.int1)[:]
    x0 = xindex
    tmp0 = tl.load(in_ptr0 + (x0), None)
    tmp1 = tl.load(in_ptr1 + (x0), None)
    tmp2 = tmp0 + tmp1
    tmp3 = tl.full([1], 0, tl.int32)
    tmp4 = inductor_maximum(tmp3, tmp2)
    tmp5 = tmp4 * tmp1
    tl.store(out_ptr0 + (x0), tmp5, None)


assert_size_stride = torch._C._dynamo.guards.assert_size_stride


def call(args, device):
    arg0_1, arg1_1 = args
    assert_size_stride(arg0_1, (4096, 4096), (4096, 1))
    assert_size_stride(arg1_1, (4096, 4096), (4096, 1))
    buf0 = torch.empty_strided((4096, 4096), (4096, 1), dtype=torch.float32, device=device)
    triton_poi_fused_add_mul_relu_0[16384,](arg0_1, arg1_1, buf0, 16777216, XBLOCK=1024, num_warps=4, num_stages=1, enable_fp_fusion=True)
    del arg0_1
    del arg1_1
    return (buf0,)


class ModelNew(torch.nn.Module):
    def __init__(self, *args):
        super().__init__()

    def forward(self, x, y):
        outputs = call([x, y], x.device)
        return outputs[0]
