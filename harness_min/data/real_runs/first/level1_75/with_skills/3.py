import torch
import torch.nn as nn

from harness_min import cuda

SOURCE = r"""
__device__ __forceinline__ void cp16(void* dst, const void* src, int bytes) {
  unsigned d = (unsigned)__cvta_generic_to_shared(dst);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"(d), "l"(src), "r"(bytes) : "memory");
}

__device__ __forceinline__ void cp4(void* dst, const void* src) {
  unsigned d = (unsigned)__cvta_generic_to_shared(dst);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;"
               :: "r"(d), "l"(src) : "memory");
}

template <bool CS, typename T>
__device__ __forceinline__ void put(T* p, T v) {
  if (CS) __stcs(p, v);
  else *p = v;
}

// Row ih of the group's 8 channels, or zeros if it is outside the image.
__device__ __forceinline__ void load_row(float4* dst, const float* x, int ng, int ih, int H) {
  const int q = threadIdx.x & 63, hi = threadIdx.x >> 6;
  const bool ok = ih >= 0 && ih < H;
  float4* d = dst + hi * 68 + (q & 1) * 36 + (q >> 1);
  const int at = ((ng * 8 + hi) * H + (ok ? ih : 0)) * 256 + q * 4;
#pragma unroll
  for (int c = 0; c < 4; ++c) cp16(d + c * 136, x + (at + c * H * 512), ok ? 16 : 0);
}

// The whole lines of the zero row above the row that starts at S.
template <bool CS>
__device__ __forceinline__ void zero_row(float* out, int S, int lane) {
  const int z = ((S - 766 + 31) & ~31) + lane * 4;
  const int left = (S & ~31) - z;
  float4* p = (float4*)(out + z);
  const float4 zero4 = make_float4(0.f, 0.f, 0.f, 0.f);
#pragma unroll
  for (int k = 0; k < 5; ++k) put<CS>(p + k * 32, zero4);
  if (640 < left) put<CS>(p + 160, zero4);
}

// 8 -> 16 channels a group, W = 256. Each image is cut into C <= H strips of rows.
// EARLY: the zero rows are written during the FMA loop. CS: evict-first stores.
template <bool EARLY, bool CS>
__device__ __forceinline__ void strip(float4* sm, const float* __restrict__ x,
                                      const float* __restrict__ w, float* __restrict__ out,
                                      int H, int G, int C, float one) {
  constexpr int WO = 766;
  float4* const xs = sm;            // 3 rows of 8 * 68
  float4* const ws = sm + 1632;     // [ci][warp][tap], four channels each
  float4* const stage = sm + 2112;  // 4 * 208

  const int t = threadIdx.x, lane = t & 31;
  const int warp = __shfl_sync(0xffffffffu, t >> 5, 0);
  const int ng = blockIdx.x / C;
  const int part = blockIdx.x - ng * C;
  const int r0 = part * H / C, r1 = (part + 1) * H / C;

  // Input row ih lives in slot (ih + 1) % 3.
#pragma unroll
  for (int s = 0; s < 3; ++s) load_row(xs + ((r0 + s) % 3) * 544, x, ng, r0 - 1 + s, H);
  if (t < 120) {
    const int base = t >= 60 ? 60 : 0;
    const int e = t - base;
    float* d = (float*)ws + base + (e % 15) * 4 + e / 15;
    const float* s = w + (ng % G) * 1920 + t;
#pragma unroll
    for (int k = 0; k < 16; ++k) cp4(d + 120 * k, s + 120 * k);
  }
  asm volatile("cp.async.commit_group;" ::: "memory");

  const int plane = (2 * H + 1) * WO;
  const int P0 = (ng * 16 + warp * 4) * plane;

  // 32 zeros on each side of the staged row.
  if (lane < 16)
    stage[warp * 208 + (lane < 8 ? lane : 192 + lane)] = make_float4(0.f, 0.f, 0.f, 0.f);

  // The first and the last row of a plane.
  if (r0 == 0) {
#pragma unroll 1
    for (int c = 0; c < 4; ++c) {
      float2* p = (float2*)(out + (P0 + c * plane));
      for (int i = lane; i < WO / 2; i += 32) put<CS>(p + i, make_float2(0.f, 0.f));
    }
  }
  if (r1 == H) {
#pragma unroll 1
    for (int c = 0; c < 4; ++c) {
      float2* p = (float2*)(out + (P0 + (c + 1) * plane - WO));
      for (int i = lane; i < WO / 2; i += 32) put<CS>(p + i, make_float2(0.f, 0.f));
    }
  }

  asm volatile("cp.async.wait_group 0;" ::: "memory");
  __syncthreads();

#pragma unroll 1
  for (int r = r0; r < r1; ++r) {
    const int S0 = P0 + (2 * r + 1) * WO;
    float acc[4][24];
#pragma unroll
    for (int c = 0; c < 4; ++c) {
#pragma unroll
      for (int i = 0; i < 24; ++i) acc[c][i] = 0.f;
    }

#pragma unroll 1
    for (int it = 0; it < 6; ++it) {
      if (it == 2) {
        // Row r + 1 has arrived, and every warp has finished with row r - 1.
        asm volatile("cp.async.wait_group 0;" ::: "memory");
        __syncthreads();
        if (r + 1 < r1) load_row(xs + (r % 3) * 544, x, ng, r + 2, H);
        asm volatile("cp.async.commit_group;" ::: "memory");
      }
      if (EARLY && it >= 1 && it < 5) zero_row<CS>(out, S0 + (it - 1) * plane, lane);

      const int s = it >> 1, h = it & 1;
      const float4* xp = xs + ((r + s) % 3) * 544 + h * 272 + lane;
      const float4* wp = ws + h * 240 + warp * 15 + (2 - s) * 5;
#pragma unroll
      for (int ci = 0; ci < 4; ++ci) {
        const float4 a = xp[ci * 68];
        const float4 b = xp[ci * 68 + 36];
        const float next = __shfl_down_sync(0xffffffffu, a.x, 1);
        const float v[9] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, next};
#pragma unroll
        for (int k = 0; k < 5; ++k) {
          const int kw = (k + 2) % 5;
          const int phase = (kw + 1) % 3;
          const int shift = kw < 2 ? 1 : 0;
          const float4 u4 = wp[ci * 60 + kw];
          const float u[4] = {u4.x, u4.y, u4.z, u4.w};
#pragma unroll
          for (int j = 0; j < 8; ++j) {
#pragma unroll
            for (int cc = 0; cc < 4; ++cc) {
              const int c = (j & 1) ? 3 - cc : cc;
              acc[c][3 * j + phase] = fmaf(v[j + shift], u[c], acc[c][3 * j + phase]);
            }
          }
        }
      }
    }

    float4* buf = stage + warp * 208;
#pragma unroll
    for (int c = 0; c < 4; ++c) {
      if (lane == 31) { acc[c][22] = 0.f; acc[c][23] = 0.f; }
      // The product with 1 lets the accumulators sit in any register bank.
#pragma unroll
      for (int k = 0; k < 6; ++k)
        buf[8 + lane * 6 + k] = make_float4(acc[c][4 * k] * one, acc[c][4 * k + 1] * one,
                                            acc[c][4 * k + 2] * one, acc[c][4 * k + 3] * one);
      __syncwarp();
      const int S = S0 + c * plane;
      if (!EARLY) zero_row<CS>(out, S, lane);
      const int a = S & 31;  // 2 mod 4 for an even c, 0 mod 4 for an odd c
      if (c & 1) {
        const float4* src = buf + (8 - (a >> 2) + lane);
        float4* dst = (float4*)(out + (S - a)) + lane;
#pragma unroll
        for (int k = 0; k < 6; ++k) put<CS>(dst + 32 * k, src[32 * k]);
        if (a > 2 && lane < 8) put<CS>(dst + 192, src[192]);
      } else {
        const float2* src = (const float2*)buf + (16 - (a >> 1) + lane);
        float2* dst = (float2*)(out + (S - a)) + lane;
#pragma unroll
        for (int k = 0; k < 12; ++k) put<CS>(dst + 32 * k, src[32 * k]);
        if (a > 2 && lane < 16) put<CS>(dst + 384, src[384]);
      }
      __syncwarp();
    }
  }
}

__global__ void __launch_bounds__(128, 4)
convt_early_cs_4(const float* __restrict__ x, const float* __restrict__ w,
                 float* __restrict__ out, int H, int G, int C, float one) {
  __shared__ float4 sm[2944];
  strip<true, true>(sm, x, w, out, H, G, C, one);
}

__global__ void __launch_bounds__(128, 4)
convt_early_wb_4(const float* __restrict__ x, const float* __restrict__ w,
                 float* __restrict__ out, int H, int G, int C, float one) {
  __shared__ float4 sm[2944];
  strip<true, false>(sm, x, w, out, H, G, C, one);
}

__global__ void __launch_bounds__(128, 4)
convt_late_cs_4(const float* __restrict__ x, const float* __restrict__ w,
                float* __restrict__ out, int H, int G, int C, float one) {
  __shared__ float4 sm[2944];
  strip<false, true>(sm, x, w, out, H, G, C, one);
}

__global__ void __launch_bounds__(128, 4)
convt_late_wb_4(const float* __restrict__ x, const float* __restrict__ w,
                float* __restrict__ out, int H, int G, int C, float one) {
  __shared__ float4 sm[2944];
  strip<false, false>(sm, x, w, out, H, G, C, one);
}

__global__ void __launch_bounds__(128, 3)
convt_early_cs_3(const float* __restrict__ x, const float* __restrict__ w,
                 float* __restrict__ out, int H, int G, int C, float one) {
  __shared__ float4 sm[2944];
  strip<true, true>(sm, x, w, out, H, G, C, one);
}

__global__ void __launch_bounds__(128, 3)
convt_early_wb_3(const float* __restrict__ x, const float* __restrict__ w,
                 float* __restrict__ out, int H, int G, int C, float one) {
  __shared__ float4 sm[2944];
  strip<true, false>(sm, x, w, out, H, G, C, one);
}

__global__ void __launch_bounds__(128, 3)
convt_late_cs_3(const float* __restrict__ x, const float* __restrict__ w,
                float* __restrict__ out, int H, int G, int C, float one) {
  __shared__ float4 sm[2944];
  strip<false, true>(sm, x, w, out, H, G, C, one);
}

__global__ void __launch_bounds__(128, 3)
convt_late_wb_3(const float* __restrict__ x, const float* __restrict__ w,
                float* __restrict__ out, int H, int G, int C, float one) {
  __shared__ float4 sm[2944];
  strip<false, false>(sm, x, w, out, H, G, C, one);
}

__global__ void convt_any(const float* __restrict__ x, const float* __restrict__ w,
                          const float* __restrict__ bias, float* __restrict__ out,
                          int has_bias, int N, int CI, int CO, int G, int H, int W,
                          int HO, int WO, int KH, int KW, int SH, int SW,
                          int PH, int PW, int DH, int DW) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= (long long)N * CO * HO * WO) return;
  const int ow = (int)(i % WO);
  long long rest = i / WO;
  const int oh = (int)(rest % HO);
  rest /= HO;
  const int co = (int)(rest % CO);
  const long long n = rest / CO;
  const int cig = CI / G, cog = CO / G;
  const int g = co / cog, c = co - g * cog;
  float sum = 0.f;
  for (int kh = 0; kh < KH; ++kh) {
    const int th = oh + PH - kh * DH;
    if (th < 0 || th % SH != 0 || th / SH >= H) continue;
    const int ih = th / SH;
    for (int kw = 0; kw < KW; ++kw) {
      const int tw = ow + PW - kw * DW;
      if (tw < 0 || tw % SW != 0 || tw / SW >= W) continue;
      const int iw = tw / SW;
      for (int ci = g * cig; ci < (g + 1) * cig; ++ci)
        sum = fmaf(x[((n * CI + ci) * H + ih) * W + iw],
                   w[((ci * cog + c) * KH + kh) * KW + kw], sum);
    }
  }
  out[i] = has_bias ? sum + bias[co] : sum;
}
"""
lib = cuda.compile(SOURCE)

STRIPS = (6, 8, 12, 16, 32, 64, 128)


def launch(config, x, w, out, N, G, H):
    kind, C = config
    blocks = N * G * C
    if kind == 0:
        lib.convt_early_cs_4[blocks, 128](x, w, out, H, G, C, 1.0)
    elif kind == 1:
        lib.convt_early_wb_4[blocks, 128](x, w, out, H, G, C, 1.0)
    elif kind == 2:
        lib.convt_late_cs_4[blocks, 128](x, w, out, H, G, C, 1.0)
    elif kind == 3:
        lib.convt_late_wb_4[blocks, 128](x, w, out, H, G, C, 1.0)
    elif kind == 4:
        lib.convt_early_cs_3[blocks, 128](x, w, out, H, G, C, 1.0)
    elif kind == 5:
        lib.convt_early_wb_3[blocks, 128](x, w, out, H, G, C, 1.0)
    elif kind == 6:
        lib.convt_late_cs_3[blocks, 128](x, w, out, H, G, C, 1.0)
    else:
        lib.convt_late_wb_3[blocks, 128](x, w, out, H, G, C, 1.0)


def autotune(x, w, out, N, G, H):
    """Choose the launch settings. All of them compute the same values."""

    def cost(config, repeats):
        start = torch.cuda.Event(enable_timing=True)
        end = torch.cuda.Event(enable_timing=True)
        launch(config, x, w, out, N, G, H)
        start.record()
        for _ in range(repeats):
            launch(config, x, w, out, N, G, H)
        end.record()
        end.synchronize()
        return start.elapsed_time(end)

    strips = sorted({min(c, H) for c in STRIPS})
    configs = [(kind, c) for c in strips for kind in range(8)]
    finalists = sorted(configs, key=lambda config: cost(config, 2))[:6]
    totals = {config: 0.0 for config in finalists}
    for _ in range(3):
        for config in finalists:
            totals[config] += cost(config, 3)
    return min(finalists, key=lambda config: totals[config])


class ModelNew(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: tuple, stride: tuple = (1, 1), padding: tuple = (0, 0), dilation: tuple = (1, 1), groups: int = 1, bias: bool = False):
        super().__init__()
        self.conv_transpose2d = nn.ConvTranspose2d(
            in_channels, out_channels, kernel_size, stride=stride, padding=padding,
            dilation=dilation, groups=groups, bias=bias)
        self.configs = {}  # launch settings for each shape

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        m = self.conv_transpose2d
        assert x.dim() == 4 and x.dtype == torch.float32
        x = x.contiguous()
        N, CI, H, W = x.shape
        assert CI == m.in_channels
        CO, G = m.out_channels, m.groups
        KH, KW = m.kernel_size
        SH, SW = m.stride
        PH, PW = m.padding
        DH, DW = m.dilation
        HO = (H - 1) * SH - 2 * PH + DH * (KH - 1) + 1
        WO = (W - 1) * SW - 2 * PW + DW * (KW - 1) + 1
        out = x.new_empty((N, CO, HO, WO))
        total = out.numel()
        if total == 0:
            return out
        w = m.weight.detach().contiguous()
        fast = (
            (KH, KW, SH, SW, PH, PW, DH, DW) == (3, 5, 2, 3, 1, 2, 2, 1)
            and CI == 8 * G and CO == 16 * G and W == 256 and H >= 1
            and m.bias is None and total < 2**31 - 4096
        )
        if fast:
            if x.data_ptr() % 16:
                x = x.clone()
            config = self.configs.get((N, H))
            if config is None:
                config = (0, min(H, 32))
                if x.is_cuda and N * G * H >= 4096 and not torch.cuda.is_current_stream_capturing():
                    config = autotune(x, w, out, N, G, H)
                    self.configs[(N, H)] = config
            launch(config, x, w, out, N, G, H)
        else:
            has_bias = m.bias is not None
            b = m.bias.detach() if has_bias else w
            lib.convt_any[(total + 255) // 256, 256](
                x, w, b, out, int(has_bias), N, CI, CO, G, H, W, HO, WO,
                KH, KW, SH, SW, PH, PW, DH, DW)
        return out
