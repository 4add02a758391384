import torch
import torch.nn as nn

from harness_min import cuda

ROWS, THREADS = 3, 128

SOURCE = """
__device__ __forceinline__ float4 load_wide(const float4* p) {
  float4 v;
  asm volatile("ld.global.nc.L2::256B.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
               : "l"(p));
  return v;
}

__global__ void dw3(const float* __restrict__ x, const float* __restrict__ w,
                    float* __restrict__ out, int C, int H, int W4, int groups, int total) {
  unsigned i = blockIdx.x * THREADS + threadIdx.x;
  if (i >= (unsigned)total) return;
  unsigned t = i / (unsigned)W4;
  unsigned col = i - t * (unsigned)W4;
  unsigned plane = t / (unsigned)groups;
  int row = (int)(t - plane * (unsigned)groups) * ROWS;

  const float4* src = (const float4*)x + ((plane * H + row) * W4 + col);
  float4 v[ROWS + 2];
#pragma unroll
  for (int r = 0; r < ROWS + 2; ++r) {
    v[r] = load_wide(src + min(r, H - 1 - row) * W4);
  }

  const float* wc = w + 3 * (plane % (unsigned)C);
  float a = __ldg(wc), b = __ldg(wc + 1), c = __ldg(wc + 2);

  float4* dst = (float4*)out + ((plane * (H - 2) + row) * W4 + col);
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    float4 o;
    o.x = fmaf(c, v[r + 2].x, fmaf(b, v[r + 1].x, a * v[r].x));
    o.y = fmaf(c, v[r + 2].y, fmaf(b, v[r + 1].y, a * v[r].y));
    o.z = fmaf(c, v[r + 2].z, fmaf(b, v[r + 1].z, a * v[r].z));
    o.w = fmaf(c, v[r + 2].w, fmaf(b, v[r + 1].w, a * v[r].w));
    if (row + r < H - 2) __stcs(dst + r * W4, o);
  }
}

__global__ void dw_general(const float* __restrict__ x, const float* __restrict__ w,
                           const float* __restrict__ bias, float* __restrict__ out,
                           int C, int H, int W, int HO, int WO, int K,
                           int sh, int sw, int ph, int pw, int dh, int has_bias,
                           long long total) {
  long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= total) return;
  int ow = (int)(i % WO);
  long long t = i / WO;
  int oh = (int)(t % HO);
  long long plane = t / HO;
  int c = (int)(plane % C);
  int iw = ow * sw - pw;
  float acc = has_bias ? bias[c] : 0.0f;
  for (int k = 0; k < K; ++k) {
    int ih = oh * sh - ph + k * dh;
    if (ih >= 0 && ih < H && iw >= 0 && iw < W) {
      acc = fmaf(w[c * K + k], x[(plane * H + ih) * W + iw], acc);
    }
  }
  out[i] = acc;
}
"""
lib = cuda.compile(SOURCE, [f"-DROWS={ROWS}", f"-DTHREADS={THREADS}"])


class ModelNew(nn.Module):
    def __init__(self, in_channels: int, kernel_size: int, stride: int = 1, padding: int = 0, dilation: int = 1, bias: bool = False):
        super().__init__()
        self.conv2d = nn.Conv2d(in_channels, in_channels, kernel_size=(kernel_size, 1), stride=stride,
                                padding=padding, dilation=dilation, groups=in_channels, bias=bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        conv = self.conv2d
        w, bias = conv.weight.contiguous(), conv.bias
        assert x.dim() == 4 and x.dtype == torch.float32 and w.dtype == torch.float32
        x = x.contiguous()
        N, C, H, W = x.shape
        assert C == conv.in_channels
        K = conv.kernel_size[0]
        sh, sw = conv.stride
        ph, pw = conv.padding
        dh = conv.dilation[0]
        HO = (H + 2 * ph - dh * (K - 1) - 1) // sh + 1
        WO = (W + 2 * pw - 1) // sw + 1
        assert HO > 0 and WO > 0
        out = torch.empty((N, C, HO, WO), device=x.device, dtype=x.dtype)
        n = out.numel()
        if n == 0:
            return out

        if (
            (K, sh, sw, ph, pw, dh) == (3, 1, 1, 0, 0, 1)
            and bias is None
            and W % 4 == 0
            and x.data_ptr() % 16 == 0
            and x.numel() < 2**32
        ):
            groups = -(-HO // ROWS)
            W4 = W // 4
            total = N * C * groups * W4
            lib.dw3[-(-total // THREADS), THREADS](x, w, out, C, H, W4, groups, total)
        else:
            lib.dw_general[-(-n // 256), 256](
                x, w, w if bias is None else bias, out,
                C, H, W, HO, WO, K, sh, sw, ph, pw, dh, int(bias is not None), n,
            )
        return out
