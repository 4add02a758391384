import torch
import torch.nn as nn

from harness_min import cuda

SOURCE = r"""
__device__ __forceinline__ float activate(float y) {
  float r;
  asm("max.NaN.f32 %0, %1, 0f00000000;" : "=f"(r) : "f"(y));
  return r * __saturatef(fmaf(y, 1.0f / 6.0f, 0.5f));
}

// v = hi + lo exactly.
__device__ __forceinline__ void split(float v, unsigned& hi, unsigned& lo) {
  hi = (__float_as_uint(v) + 0x1000u) & 0xffffe000u;
  lo = __float_as_uint(v - __uint_as_float(hi));
}

__device__ __forceinline__ void mma8(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// One Winograd term for 16 channels x 32 columns. Column n of product j is pixel 4 n + j.
__device__ __forceinline__ void term(float (&acc)[4][4], const unsigned (&wh)[3][4],
                                     const unsigned (&wl)[3][4], const float* p, const float* q) {
  unsigned bh[6][2], bl[6][2];
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    const float4 a = *(const float4*)(p + k * 512);
    const float2 b = *(const float2*)(q + k * 512);
    split(a.x, bh[0][k], bl[0][k]);
    split(a.y, bh[1][k], bl[1][k]);
    split(a.z, bh[2][k], bl[2][k]);
    split(a.w, bh[3][k], bl[3][k]);
    split(b.x, bh[4][k], bl[4][k]);
    split(b.y, bh[5][k], bl[5][k]);
  }
#pragma unroll
  for (int kx = 0; kx < 3; ++kx) {
#pragma unroll
    for (int j = 0; j < 4; ++j) mma8(acc[j], wl[kx], bh[j + kx]);
  }
#pragma unroll
  for (int kx = 0; kx < 3; ++kx) {
#pragma unroll
    for (int j = 0; j < 4; ++j) mma8(acc[j], wh[kx], bl[j + kx]);
  }
#pragma unroll
  for (int kx = 0; kx < 3; ++kx) {
#pragma unroll
    for (int j = 0; j < 4; ++j) mma8(acc[j], wh[kx], bh[j + kx]);
  }
}

__device__ __forceinline__ float4 add4(float4 a, float4 b) {
  return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}
__device__ __forceinline__ float4 sub4(float4 a, float4 b) {
  return make_float4(a.x - b.x, a.y - b.y, a.z - b.z, a.w - b.w);
}

__device__ __forceinline__ void load_tile(float4 (&d)[2][4], const float* x, int n, int rp, int H,
                                          int warp, int lane) {
  const float4* p = (const float4*)x + (((long long)n * 8 + warp * 2) * H + rp * 2) * 32 + lane;
#pragma unroll
  for (int j = 0; j < 2; ++j) {
#pragma unroll
    for (int r = 0; r < 4; ++r) d[j][r] = p[(j * H + r) * 32];
  }
}

// A tile is 2 rows x 126 columns x 32 channels. Blocks are persistent.
__global__ void __launch_bounds__(128, 2)
conv_split(const float* x, const float* __restrict__ w, const float* __restrict__ bias,
           float* out, int N, int H, int CO, int groups, int step_n, int step_r) {
  __shared__ float4 sV4[4 * 8 * 32];
  __shared__ float4 sO4[32 * 63];
  const float* sV = (const float*)sV4;
  float* sO = (float*)sO4;

  const int tid = threadIdx.x, lane = tid & 31;
  const int warp = __shfl_sync(0xffffffffu, tid >> 5, 0);
  const int g = lane >> 2, t = lane & 3;
  const int cw = (warp & 1) * 16, col0 = (warp >> 1) * 64;
  const int pairs = (H - 2) >> 1;
  const int cb = blockIdx.x % (unsigned)groups;
  const int first = blockIdx.x / (unsigned)groups;
  int n = first / pairs, rp = first % pairs;
  if (n >= N) return;

  float4 d[2][4];
  load_tile(d, x, n, rp, H, warp, lane);

  unsigned wh[4][3][4], wl[4][3][4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int co = cb * 32 + cw + g + (i & 1) * 8, ci = t + (i >> 1) * 4;
    const float* p = w + (co * 8 + ci) * 9;
#pragma unroll
    for (int kx = 0; kx < 3; ++kx) {
      const float g0 = p[kx], g1 = p[3 + kx], g2 = p[6 + kx];
      split(g0, wh[0][kx][i], wl[0][kx][i]);
      split(0.5f * ((g0 + g2) + g1), wh[1][kx][i], wl[1][kx][i]);
      split(0.5f * ((g0 + g2) - g1), wh[2][kx][i], wl[2][kx][i]);
      split(g2, wh[3][kx][i], wl[3][kx][i]);
    }
  }
  const float b0 = bias[cb * 32 + cw + g], b1 = bias[cb * 32 + cw + g + 8];
  const unsigned stage = (unsigned)__cvta_generic_to_shared(sO4) + warp * 8 * 1008;
  const long long plane = (long long)pairs * 252;

#pragma unroll 1
  while (n < N) {
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      const int ci = warp * 2 + j;
      float4* s = sV4 + ci * 32 + (lane ^ ((ci & 3) * 2));
      s[0] = sub4(d[j][0], d[j][2]);
      s[256] = add4(d[j][1], d[j][2]);
      s[512] = sub4(d[j][2], d[j][1]);
      s[768] = sub4(d[j][3], d[j][1]);
    }
    int nn = n + step_n, nr = rp + step_r;
    if (nr >= pairs) {
      nr -= pairs;
      ++nn;
    }
    if (nn < N) load_tile(d, x, nn, nr, H, warp, lane);
    __syncthreads();

#pragma unroll
    for (int ch = 0; ch < 2; ++ch) {
      const int col = col0 + ch * 32;
      // The wrapped columns feed only outputs 126 and 127, which are dropped.
      const float* p = sV + t * 128 + ((col + 4 * g) ^ (t * 8));
      const float* q = sV + t * 128 + (((col + 4 * g + 4) & 127) ^ (t * 8));
      float ya[4][4], yb[4][4];
#pragma unroll
      for (int j = 0; j < 4; ++j) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          ya[j][i] = i < 2 ? b0 : b1;  // this term enters both rows with weight one
          yb[j][i] = 0.f;
        }
      }
      term(ya, wh[1], wl[1], p + 1024, q + 1024);
      term(yb, wh[2], wl[2], p + 2048, q + 2048);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float a = ya[j][i], b = yb[j][i];
          ya[j][i] = a + b;
          yb[j][i] = a - b;
        }
      }
      term(ya, wh[0], wl[0], p, q);
      term(yb, wh[3], wl[3], p + 3072, q + 3072);

      if (ch == 0) {
        // The previous tile must have left the staging buffer.
        asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
        __syncthreads();
      }

      const bool edge = ch == 1 && col + 8 * t == 120;
#pragma unroll
      for (int h = 0; h < 2; ++h) {
        float e[8], f[8];
#pragma unroll
        for (int k = 0; k < 8; ++k) {
          e[k] = activate(ya[k & 3][h * 2 + (k >> 2)]);
          f[k] = activate(yb[k & 3][h * 2 + (k >> 2)]);
        }
        float* o = sO + (cw + g + h * 8) * 252 + col + 8 * t;
        *(float4*)o = make_float4(e[0], e[1], e[2], e[3]);
        *(float2*)(o + 126) = make_float2(f[0], f[1]);
        *(float4*)(o + 128) = make_float4(f[2], f[3], f[4], f[5]);
        if (!edge) {
          *(float4*)(o + 4) = make_float4(e[4], e[5], e[6], e[7]);
          *(float2*)(o + 132) = make_float2(f[6], f[7]);
        } else {
          *(float2*)(o + 4) = make_float2(e[4], e[5]);
        }
      }
    }

    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (lane == 0) {
      float* o = out + ((long long)n * CO + cb * 32 + warp * 8) * plane + rp * 252;
#pragma unroll
      for (int c = 0; c < 8; ++c) {
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1008;"
                     :: "l"(o + c * plane), "r"(stage + c * 1008) : "memory");
      }
    }
    __syncwarp();
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
    n = nn;
    rp = nr;
  }
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
  __syncthreads();
}

__global__ void conv_any(const float* __restrict__ x, const float* __restrict__ w,
                         const float* __restrict__ bias, float* __restrict__ out,
                         int N, int CI, int H, int W, int CO, int KH, int KW) {
  const int HO = H - KH + 1, WO = W - KW + 1;
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= (long long)N * CO * HO * WO) return;
  long long t = i;
  const int col = t % WO; t /= WO;
  const int row = t % HO; t /= HO;
  const int co = t % CO; t /= CO;
  float acc = 0.f;
  for (int ci = 0; ci < CI; ++ci) {
    const float* p = x + ((t * CI + ci) * H + row) * W + col;
    const float* q = w + ((long long)co * CI + ci) * KH * KW;
    for (int ky = 0; ky < KH; ++ky)
      for (int kx = 0; kx < KW; ++kx) acc = fmaf(p[ky * W + kx], q[ky * KW + kx], acc);
  }
  out[i] = activate(acc + bias[co]);
}
"""
lib = cuda.compile(SOURCE)


class ModelNew(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)

    def forward(self, x):
        w = self.conv.weight.detach().contiguous()
        bias = self.conv.bias.detach().contiguous()
        assert x.dim() == 4 and x.dtype == torch.float32 and w.dtype == torch.float32
        x = x.contiguous()
        N, CI, H, W = x.shape
        CO, WCI, KH, KW = w.shape
        assert CI == WCI and H >= KH and W >= KW
        HO, WO = H - KH + 1, W - KW + 1
        out = torch.empty((N, CO, HO, WO), device=x.device, dtype=x.dtype)
        if out.numel() == 0:
            return out
        if CI == 8 and KH == 3 and KW == 3 and W == 128 and H % 2 == 0 and CO % 32 == 0:
            if x.data_ptr() % 16:
                x = x.clone()
            sms = 132
            if x.is_cuda and torch.cuda.is_available():
                sms = torch.cuda.get_device_properties(x.device).multi_processor_count
            pairs, groups = HO // 2, CO // 32
            step = max(1, min(N * pairs, 2 * sms // groups))
            lib.conv_split[step * groups, 128](
                x, w, bias, out, N, H, CO, groups, step // pairs, step % pairs
            )
        else:
            lib.conv_any[(out.numel() + 255) // 256, 256](x, w, bias, out, N, CI, H, W, CO, KH, KW)
        return out
