import torch
import torch.nn as nn

from harness_min import cuda

SOURCE = r"""
__device__ __forceinline__ void bulk_store(float4* dst, unsigned src, int bytes,
                                           unsigned long long policy) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [%0], [%1], %2, %3;"
               :: "l"(dst), "r"(src), "r"(bytes), "l"(policy) : "memory");
}

// 3 x 7 window, width 256, even height. A block makes 14 output rows of one plane.
__global__ void __launch_bounds__(128, 7)
dw_tile(const float* __restrict__ x, const float* __restrict__ w,
        const float* __restrict__ bias, float* __restrict__ out,
        int C, int H, int tiles, int has_bias) {
  __shared__ __align__(128) float4 buf[16 * 64 + 8];
  __shared__ __align__(8) unsigned long long mbar;
  const int tid = threadIdx.x;
  const unsigned plane = blockIdx.x / (unsigned)tiles;
  const int r0 = (int)(blockIdx.x - plane * (unsigned)tiles) * 14;
  const int OH = H - 2;
  const int rows = (OH - r0 < 14) ? (OH - r0) : 14;

  const unsigned sbase = (unsigned)__cvta_generic_to_shared(buf);
  const unsigned bar = (unsigned)__cvta_generic_to_shared(&mbar);
  if (tid == 0) {
    const float* src = x + ((long long)plane * H + r0) * 256;
    const int bytes = (rows + 2) * 1024;
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(bar) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :: "r"(bar), "r"(bytes) : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :: "r"(sbase), "l"(src), "r"(bytes), "r"(bar) : "memory");
  }
  // Clear what the copy does not fill.
  #pragma unroll 1
  for (int i = (rows + 2) * 64 + tid; i < 16 * 64 + 8; i += 128)
    buf[i] = make_float4(0.f, 0.f, 0.f, 0.f);

  const int c = (int)(plane % (unsigned)C);
  float wt[21];
  #pragma unroll
  for (int k = 0; k < 21; ++k) wt[k] = w[c * 21 + k];
  const float b0 = has_bias ? bias[c] : 0.f;

  __syncthreads();
  unsigned ready;
  do {
    asm volatile("{\n"
                 ".reg .pred p;\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;\n"
                 "selp.u32 %0, 1, 0, p;\n"
                 "}\n"
                 : "=r"(ready) : "r"(bar) : "memory");
  } while (!ready);

  const int tx = tid & 63, ty = tid >> 6;
  float acc[7][4];
  #pragma unroll
  for (int r = 0; r < 7; ++r) {
    #pragma unroll
    for (int j = 0; j < 4; ++j) acc[r][j] = b0;
  }

  const float4* p = buf + ty * 7 * 64 + tx;
  #pragma unroll
  for (int r = 0; r < 9; ++r) {
    const float4 a = p[r * 64];
    const float4 b = p[r * 64 + 1];
    const float4 d = p[r * 64 + 2];
    const float v[10] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, d.x, d.y};
    #pragma unroll
    for (int kh = 0; kh < 3; ++kh) {
      const int o = r - kh;
      if (o >= 0 && o < 7) {
        #pragma unroll
        for (int kw = 0; kw < 7; ++kw) {
          #pragma unroll
          for (int j = 0; j < 4; ++j)
            acc[o][j] = fmaf(v[j + kw], wt[kh * 7 + kw], acc[o][j]);
        }
      }
    }
  }
  __syncthreads();

  // Repack as rows of 250 floats, at the same offset in a line as the destination.
  const long long off4 = (((long long)plane * OH + r0) >> 1) * 125;
  const int shift = (int)(off4 & 7);
  float2* q = (float2*)(buf + shift) + ty * 7 * 125 + tx * 2;
  #pragma unroll
  for (int r = 0; r < 7; ++r) {
    if (tx < 63) q[r * 125] = make_float2(acc[r][0], acc[r][1]);
    if (tx < 62) q[r * 125 + 1] = make_float2(acc[r][2], acc[r][3]);
  }
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();

  // A short head, then a body that starts on a 128-byte line.
  if (tid == 0) {
    unsigned long long policy;
    asm volatile("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    float4* dst = (float4*)out + off4;
    const int n4 = (rows >> 1) * 125;
    const int head = (8 - shift) & 7;
    if (head) bulk_store(dst, sbase + shift * 16, head * 16, policy);
    bulk_store(dst + head, sbase + (shift + head) * 16, (n4 - head) * 16, policy);
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
  }
}

__global__ void dw_any(const float* __restrict__ x, const float* __restrict__ w,
                       const float* __restrict__ bias, float* __restrict__ out,
                       long long n, int C, int H, int W, int OH, int OW,
                       int KH, int KW, int sh, int sw, int ph, int pw,
                       int dh, int dw, int has_bias) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const int ow = (int)(i % OW);
  const long long t = i / OW;
  const int oh = (int)(t % OH);
  const long long plane = t / OH;
  const int c = (int)(plane % C);
  const float* xp = x + plane * H * W;
  const float* wp = w + (long long)c * KH * KW;
  float acc = has_bias ? bias[c] : 0.f;
  for (int kh = 0; kh < KH; ++kh) {
    const int ih = oh * sh - ph + kh * dh;
    if (ih < 0 || ih >= H) continue;
    for (int kw = 0; kw < KW; ++kw) {
      const int iw = ow * sw - pw + kw * dw;
      if (iw >= 0 && iw < W)
        acc = fmaf(xp[(long long)ih * W + iw], wp[kh * KW + kw], acc);
    }
  }
  out[i] = acc;
}
"""
lib = cuda.compile(SOURCE)


class ModelNew(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_size_h: int, kernel_size_w: int, stride_h: int = 1, stride_w: int = 1, padding_h: int = 0, padding_w: int = 0, dilation_h: int = 1, dilation_w: int = 1, groups: int = 1, bias: bool = False):
        super().__init__()
        self.conv2d = nn.Conv2d(
            in_channels, in_channels, (kernel_size_h, kernel_size_w),
            stride=(stride_h, stride_w), padding=(padding_h, padding_w),
            dilation=(dilation_h, dilation_w), groups=in_channels, bias=bias)
        self.geometry = (kernel_size_h, kernel_size_w, stride_h, stride_w,
                         padding_h, padding_w, dilation_h, dilation_w)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        conv = self.conv2d
        assert x.dim() == 4 and x.dtype == torch.float32
        assert conv.weight.dtype == torch.float32
        x = x.contiguous()
        N, C, H, W = x.shape
        assert C == conv.in_channels
        KH, KW, sh, sw, ph, pw, dh, dw = self.geometry
        OH = (H + 2 * ph - dh * (KH - 1) - 1) // sh + 1
        OW = (W + 2 * pw - dw * (KW - 1) - 1) // sw + 1
        assert OH > 0 and OW > 0
        w = conv.weight.detach().contiguous()
        has_bias = 0 if conv.bias is None else 1
        b = conv.bias.detach().contiguous() if has_bias else w
        out = torch.empty((N, C, OH, OW), device=x.device, dtype=x.dtype)
        n = out.numel()
        if n == 0:
            return out
        if (self.geometry == (3, 7, 1, 1, 0, 0, 1, 1) and W == 256 and H % 2 == 0
                and x.data_ptr() % 16 == 0):
            tiles = (OH + 13) // 14
            lib.dw_tile[N * C * tiles, 128](x, w, b, out, C, H, tiles, has_bias)
        else:
            lib.dw_any[(n + 255) // 256, 256](
                x, w, b, out, n, C, H, W, OH, OW, KH, KW, sh, sw, ph, pw, dh, dw, has_bias)
        return out
