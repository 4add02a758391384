import torch
import torch.nn as nn

from harness_min import cuda

SOURCE = r"""
__device__ __forceinline__ float activate(float y) {
  float r;
  asm("max.NaN.f32 %0, %1, 0f00000000;" : "=f"(r) : "f"(y));
  return r * __saturatef(fmaf(y, 1.0f / 6.0f, 0.5f));
}

// U[co / 8][ci][t][kx][co % 8]
__global__ void prep_weights(const float* __restrict__ w, float* __restrict__ U, int total) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= total) return;
  int kx = i % 3, ci = (i / 3) % 8, co = i / 24;
  const float* p = w + (co * 8 + ci) * 9 + kx;
  double g0 = p[0], g1 = p[3], g2 = p[6];
  float* u = U + (co / 8) * 1152 + ci * 144 + kx * 8 + (co % 8);
  u[0] = (float)(g0 * 0.25);
  u[24] = (float)((g0 + g1 + g2) * (-1.0 / 6.0));
  u[48] = (float)((g0 - g1 + g2) * (-1.0 / 6.0));
  u[72] = (float)((g0 + 2.0 * g1 + 4.0 * g2) * (1.0 / 24.0));
  u[96] = (float)((g0 - 2.0 * g1 + 4.0 * g2) * (1.0 / 24.0));
  u[120] = (float)g2;
}

// a * p + q
__device__ __forceinline__ float4 axpy4(float a, float4 p, float4 q) {
  return make_float4(fmaf(a, p.x, q.x), fmaf(a, p.y, q.y), fmaf(a, p.z, q.z), fmaf(a, p.w, q.w));
}

__device__ __forceinline__ void taps(float (&a)[8][4], const float4 q, const float4* u) {
  float v[6];
  v[0] = q.x; v[1] = q.y; v[2] = q.z; v[3] = q.w;
  v[4] = __shfl_down_sync(0xffffffffu, q.x, 1);
  v[5] = __shfl_down_sync(0xffffffffu, q.y, 1);
#pragma unroll
  for (int kx = 0; kx < 3; ++kx) {
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const float4 w4 = u[kx * 2 + h];
      const float w[4] = {w4.x, w4.y, w4.z, w4.w};
#pragma unroll
      for (int c = 0; c < 4; ++c) {
#pragma unroll
        for (int p = 0; p < 4; ++p)
          a[h * 4 + c][p] = fmaf(w[c], v[p + kx], a[h * 4 + c][p]);
      }
    }
  }
}

// Two rows of 126 are 63 aligned float4.
__device__ __forceinline__ void store_rows(float* o, const float (&e)[4], const float (&d)[4], int lane) {
  float e0 = activate(e[0]), e1 = activate(e[1]), e2 = activate(e[2]), e3 = activate(e[3]);
  float d0 = activate(d[0]), d1 = activate(d[1]), d2 = activate(d[2]), d3 = activate(d[3]);
  float n0 = __shfl_sync(0xffffffffu, d0, (lane + 1) & 31);
  float n1 = __shfl_sync(0xffffffffu, d1, (lane + 1) & 31);
  const bool last = lane == 31;
  *(float4*)o = make_float4(e0, e1, last ? n0 : e2, last ? n1 : e3);
  if (!last) *(float4*)(o + 128) = make_float4(d2, d3, n0, n1);
}

// A block makes 4 rows x 126 columns x 32 channels.
__global__ void __launch_bounds__(128, 3)
conv_wino(const float* __restrict__ x, const float* __restrict__ U, const float* __restrict__ bias,
          float* __restrict__ out, int H, int CO, int tiles, int groups) {
  __shared__ float4 sV[8 * 6 * 32];
  __shared__ float4 sU[4 * 288];
  const int tid = threadIdx.x, lane = tid & 31, warp = tid >> 5;
  unsigned b = blockIdx.x;
  const int cb = b % (unsigned)groups;
  b /= (unsigned)groups;
  const int r0 = (b % (unsigned)tiles) * 4;
  const int n = b / (unsigned)tiles;
  const int co0 = cb * 32 + warp * 8;

  {
    float4 d[2][6];
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      const float4* p = (const float4*)x + (((long long)n * 8 + warp * 2 + j) * H + r0) * 32 + lane;
#pragma unroll
      for (int r = 0; r < 6; ++r) {
        d[j][r] = make_float4(0.f, 0.f, 0.f, 0.f);
        if (r0 + r < H) d[j][r] = p[r * 32];
      }
    }
    const float4* g = (const float4*)U + cb * 1152 + tid;
#pragma unroll
    for (int i = 0; i < 9; ++i) sU[tid + i * 128] = g[i * 128];
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      float4* s = sV + (warp * 2 + j) * 192 + lane;
      float4 p = axpy4(-4.f, d[j][2], d[j][4]);
      float4 q = axpy4(-4.f, d[j][1], d[j][3]);
      float4 e = axpy4(-1.f, d[j][2], d[j][4]);
      float4 f = axpy4(-1.f, d[j][1], d[j][3]);
      s[0] = axpy4(4.f, axpy4(-1.f, d[j][2], d[j][0]), e);
      s[32] = axpy4(1.f, q, p);
      s[64] = axpy4(-1.f, q, p);
      s[96] = axpy4(2.f, f, e);
      s[128] = axpy4(-2.f, f, e);
      s[160] = axpy4(-4.f, f, axpy4(-1.f, d[j][3], d[j][5]));
    }
  }

  float a0[8][4], a1[8][4], a2[8][4], a3[8][4];
#pragma unroll
  for (int c = 0; c < 8; ++c) {
    const float bv = bias[co0 + c];
#pragma unroll
    for (int p = 0; p < 4; ++p) {
      a0[c][p] = bv;  // this term enters all four rows with weight one
      a1[c][p] = 0.f;
      a2[c][p] = 0.f;
      a3[c][p] = 0.f;
    }
  }
  __syncthreads();

#pragma unroll 1
  for (int ci = 0; ci < 8; ++ci) {
    const float4* v = sV + ci * 192 + lane;
    const float4* u = sU + warp * 288 + ci * 36;
    taps(a0, v[32], u + 6);
    taps(a1, v[64], u + 12);
    taps(a2, v[96], u + 18);
    taps(a3, v[128], u + 24);
  }

#pragma unroll
  for (int c = 0; c < 8; ++c) {
#pragma unroll
    for (int p = 0; p < 4; ++p) {
      const float s = a0[c][p] + a1[c][p], d = a0[c][p] - a1[c][p];
      const float S = a2[c][p] + a3[c][p], D = a2[c][p] - a3[c][p];
      a0[c][p] = s + S;
      a1[c][p] = fmaf(2.f, D, d);
      a2[c][p] = fmaf(4.f, S, s);
      a3[c][p] = fmaf(8.f, D, d);
    }
  }

  const int HO = H - 2;
  const int plane = HO * 126;
  float* o = out + ((long long)n * CO + co0) * plane + r0 * 126 + lane * 4;

  // The first and last Winograd terms go straight into rows 0 and 3.
#pragma unroll 4
  for (int ci = 0; ci < 8; ++ci)
    taps(a0, sV[ci * 192 + lane], sU + warp * 288 + ci * 36);
#pragma unroll
  for (int c = 0; c < 8; ++c) store_rows(o + (long long)c * plane, a0[c], a1[c], lane);

  if (r0 + 2 < HO) {
#pragma unroll 4
    for (int ci = 0; ci < 8; ++ci)
      taps(a3, sV[ci * 192 + 160 + lane], sU + warp * 288 + ci * 36 + 30);
#pragma unroll
    for (int c = 0; c < 8; ++c) store_rows(o + (long long)c * plane + 252, a2[c], a3[c], lane);
  }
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
            U = torch.empty(CO * 144, device=x.device, dtype=x.dtype)
            total = CO * 24
            lib.prep_weights[(total + 127) // 128, 128](w, U, total)
            tiles, groups = (HO + 3) // 4, CO // 32
            lib.conv_wino[N * tiles * groups, 128](x, U, bias, out, H, CO, tiles, groups)
        else:
            lib.conv_any[(out.numel() + 255) // 256, 256](x, w, bias, out, N, CI, H, W, CO, KH, KW)
        return out
