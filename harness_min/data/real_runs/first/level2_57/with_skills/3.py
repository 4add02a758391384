import torch
import torch.nn as nn

from harness_min import cuda

SOURCE = r"""
#define PIX 15876
#define TILE 448
#define TILES 36
#define QUADS 184
#define ITEMS 736
#define LO_BYTES 11776

__device__ __forceinline__ float activate(float y) {
  float r;
  asm("max.NaN.f32 %0, %1, 0f00000000;" : "=f"(r) : "f"(y));
  return r * __saturatef(fmaf(y, 1.0f / 6.0f, 0.5f));
}

// Two scaled values, each as hi + lo with 11 + 11 significand bits.
__device__ __forceinline__ void split2(float a, float b, unsigned& hi, unsigned& lo) {
  float ha, hb;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(hi) : "f"(b), "f"(a));
  asm("{\n\t.reg .b16 l, h;\n\tmov.b32 {l, h}, %2;\n\t"
      "cvt.f32.f16 %0, l;\n\tcvt.f32.f16 %1, h;\n\t}"
      : "=f"(ha), "=f"(hb) : "r"(hi));
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(lo) : "f"(b - hb), "f"(a - ha));
}

// Running maximum of the finite magnitudes.
__device__ __forceinline__ float peak(float m, float v) {
  const float a = fabsf(v);
  return a <= 3.402823466e38f ? fmaxf(m, a) : m;
}

__device__ __forceinline__ float warp_max(float m) {
#pragma unroll
  for (int s = 16; s > 0; s >>= 1) m = fmaxf(m, __shfl_xor_sync(0xffffffffu, m, s));
  return m;
}

// A power of two that takes m into [2^14, 2^15), and its inverse.
__device__ __forceinline__ void scales(float m, float& s, float& inv) {
  unsigned e = __float_as_uint(m) >> 23;
  e = e < 80u ? 80u : e;
  s = __uint_as_float((268u - e) << 23);
  inv = __uint_as_float((e - 14u) << 23);
}

__device__ __forceinline__ void mma16(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ __forceinline__ void mma8(float (&c)[4], unsigned a0, unsigned a1, unsigned b0) {
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
      "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a0), "r"(a1), "r"(b0));
}

__device__ __forceinline__ void ldsm(unsigned (&a)[4], unsigned addr) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(addr) : "memory");
}

// The input position of an output pixel's first tap.
__device__ __forceinline__ unsigned position(unsigned p) { return p + 2u * (p / 126u); }

// The first input position that a tile holds.
__device__ __forceinline__ unsigned origin(int p0) {
  return position((unsigned)(p0 > 0 ? p0 - 4 : 0)) & ~15u;
}

// Byte offset of a position's 8 channels. Positions 4 apart are neighbours.
__device__ __forceinline__ unsigned unit(unsigned i) {
  return (i & 3u) * (QUADS * 16u) + (i >> 2) * 16u;
}

// Each thread copies only what it will itself convert.
__device__ __forceinline__ void fetch(const float* x, int tile, unsigned raw, int warp, int lane) {
  const int n = tile / TILES;
  const unsigned i0 = origin((tile - n * TILES) * TILE) + 4 * (warp * 8 + (lane & 7));
  const float* p = x + ((long long)n * 8 + 2 * (lane >> 3)) * 16384;
#pragma unroll
  for (int k = 0; k < 6; ++k) {
    if (k < 5 || warp < 3) {
      unsigned i = i0 + 128 * k;
      i = i > 16380u ? 16380u : i;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                   :: "r"(raw + k * 2048), "l"(p + i) : "memory");
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                   :: "r"(raw + k * 2048 + ITEMS * 16), "l"(p + i + 16384) : "memory");
    }
  }
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// A tile is 448 flattened pixels x 64 channels. A warp takes the 32 channels of one parity.
// Odd channels are shifted by 4 pixels, so that the stores cover whole sectors.
__global__ void __launch_bounds__(128, 3)
conv_flat(const float* __restrict__ x, const float* __restrict__ w, const float* __restrict__ bias,
          float* __restrict__ out, int total) {
  __shared__ float4 sRaw[2 * ITEMS];
  __shared__ float4 sX4[8 * QUADS];
  __shared__ float4 sB4[16];
  __shared__ float sMax[4];

  const int tid = threadIdx.x, lane = tid & 31;
  const int warp = __shfl_sync(0xffffffffu, tid >> 5, 0);
  const int par = warp & 1;
  const int l7 = lane & 7, l3 = lane >> 3;
  const unsigned raw = (unsigned)__cvta_generic_to_shared(sRaw) + tid * 16;
  const unsigned sx = (unsigned)__cvta_generic_to_shared(sX4);

  int tile = blockIdx.x;
  if (tile >= total) return;
  fetch(x, tile, raw, warp, lane);

  // Tap order: (0,3) (1,4) (2,5) (6,7) 8.
  unsigned wh[4][9], wl[4][9];
  float winv;
  {
    float* sW = (float*)sX4;
#pragma unroll
    for (int k = 0; k < 36; ++k) {
      const unsigned i = tid + 128 * k;
      sW[i + 4u * (i / 72u)] = w[i];
    }
    if (tid < 64) {
      const int e = tid & 1, nt = (tid >> 1) & 3, t = (tid >> 3) & 3, q = tid >> 5;
      ((float*)sB4)[tid] = bias[2 * (nt * 8 + 2 * t + e) + q];
    }
    __syncthreads();

    float v[4][18];
    float m = 0.f;
#pragma unroll
    for (int nt = 0; nt < 4; ++nt) {
      const float2* p =
          (const float2*)(sW + (2 * (nt * 8 + (lane >> 2)) + par) * 76 + 18 * (lane & 3));
#pragma unroll
      for (int k = 0; k < 9; ++k) {
        const float2 a = p[k];
        v[nt][2 * k] = a.x;
        v[nt][2 * k + 1] = a.y;
        m = peak(peak(m, a.x), a.y);
      }
    }
    float s;
    scales(warp_max(m), s, winv);
#pragma unroll
    for (int nt = 0; nt < 4; ++nt) {
#pragma unroll
      for (int k = 0; k < 9; ++k) {
        const int tap = k < 6 ? (k >> 1) + 3 * (k & 1) : k;
        split2(v[nt][tap] * s, v[nt][9 + tap] * s, wh[nt][k], wl[nt][k]);
      }
    }
  }

#pragma unroll 1
  for (; tile < total; tile += (int)gridDim.x) {
    asm volatile("cp.async.wait_group 0;" ::: "memory");
    float m = 0.f;
#pragma unroll
    for (int k = 0; k < 6; ++k) {
      if (k < 5 || warp < 3) {
        const float4 a = sRaw[tid + 128 * k], b = sRaw[ITEMS + tid + 128 * k];
        m = peak(peak(peak(peak(m, a.x), a.y), a.z), a.w);
        m = peak(peak(peak(peak(m, b.x), b.y), b.z), b.w);
      }
    }
    m = warp_max(m);
    if (lane == 0) sMax[warp] = m;
    __syncthreads();  // also: every warp is done with the previous contents of sX4

    float s, inv;
    scales(fmaxf(fmaxf(sMax[0], sMax[1]), fmaxf(sMax[2], sMax[3])), s, inv);
    inv *= winv;
#pragma unroll
    for (int k = 0; k < 6; ++k) {
      if (k < 5 || warp < 3) {
        const float4 a = sRaw[tid + 128 * k], b = sRaw[ITEMS + tid + 128 * k];
        const float av[4] = {a.x, a.y, a.z, a.w};
        const float bv[4] = {b.x, b.y, b.z, b.w};
        unsigned* d = (unsigned*)sX4 + (warp * 8 + l7 + 32 * k) * 4 + l3;
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          unsigned hi, lo;
          split2(av[j] * s, bv[j] * s, hi, lo);
          d[j * QUADS * 4] = hi;
          d[j * QUADS * 4 + LO_BYTES / 4] = lo;
        }
      }
    }
    __syncthreads();
    if (tile + (int)gridDim.x < total) fetch(x, tile + (int)gridDim.x, raw, warp, lane);

    const int n = tile / TILES;
    const int p0 = (tile - n * TILES) * TILE;
    const unsigned i0 = origin(p0);
    float* base = out + ((long long)n * 64 + 4 * l3 + par) * PIX;
    int end = p0 - 4 * par + TILE;
    end = end > PIX ? PIX : end;

#pragma unroll 1
    for (int pg = p0 - 4 * par + 32 * (warp >> 1); pg < end; pg += 64) {
      const int px = pg + 4 * l7;
      float acc[2][4][4];
#pragma unroll
      for (int mt = 0; mt < 2; ++mt) {
        // Row g of this product is pixel 4 g + 2 mt, and row g + 8 is the next pixel.
        int p = px + 2 * mt + (l3 & 1);
        p = p < 0 ? 0 : p;
        p = p > PIX - 1 ? PIX - 1 : p;
        const unsigned i = position((unsigned)p) - i0;
        const unsigned up = (unsigned)lane >> 4;
        const unsigned u0 = sx + unit(i), u1 = sx + unit(i + 1), u2 = sx + unit(i + 2);
        const unsigned addr[4] = {u0 + up * 512u, u1 + up * 512u, u2 + up * 512u,
                                  (up ? u1 : u0) + 1024u};
#pragma unroll
        for (int nt = 0; nt < 4; ++nt) {
#pragma unroll
          for (int c = 0; c < 4; ++c) acc[mt][nt][c] = 0.f;
        }

        // The small correction terms go first.
        unsigned ah[4][4];
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          unsigned al[4];
          ldsm(al, addr[k] + LO_BYTES);
          ldsm(ah[k], addr[k]);
#pragma unroll
          for (int nt = 0; nt < 4; ++nt) mma16(acc[mt][nt], al, wh[nt][2 * k], wh[nt][2 * k + 1]);
#pragma unroll
          for (int nt = 0; nt < 4; ++nt) mma16(acc[mt][nt], ah[k], wl[nt][2 * k], wl[nt][2 * k + 1]);
        }
        unsigned last[4];  // the ninth tap: hi, then lo
        ldsm(last, u2 + 1024u + up * LO_BYTES);
#pragma unroll
        for (int nt = 0; nt < 4; ++nt) mma8(acc[mt][nt], last[0], last[1], wl[nt][8]);
#pragma unroll
        for (int nt = 0; nt < 4; ++nt) mma16(acc[mt][nt], last, wh[nt][8], wh[nt][8]);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
#pragma unroll
          for (int nt = 0; nt < 4; ++nt) mma16(acc[mt][nt], ah[k], wh[nt][2 * k], wh[nt][2 * k + 1]);
        }
      }

      // After the shuffle, 8 neighbouring lanes hold 128 contiguous bytes of one channel.
      const int src = l7 * 4 + l3;
      const bool valid = (unsigned)px < (unsigned)PIX;
      float* o = base + px;
#pragma unroll
      for (int nt = 0; nt < 4; ++nt) {
        const float2 b2 = ((const float2*)sB4)[par * 16 + l3 * 4 + nt];
#pragma unroll
        for (int e = 0; e < 2; ++e) {
          const float b = e ? b2.y : b2.x;
          float4 r;
          r.x = activate(fmaf(__shfl_sync(0xffffffffu, acc[0][nt][e], src), inv, b));
          r.y = activate(fmaf(__shfl_sync(0xffffffffu, acc[0][nt][2 + e], src), inv, b));
          r.z = activate(fmaf(__shfl_sync(0xffffffffu, acc[1][nt][e], src), inv, b));
          r.w = activate(fmaf(__shfl_sync(0xffffffffu, acc[1][nt][2 + e], src), inv, b));
          if (valid) *(float4*)(o + (16 * nt + 2 * e) * PIX) = r;
        }
      }
    }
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
        if CI == 8 and KH == 3 and KW == 3 and W == 128 and H == 128 and CO == 64:
            if x.data_ptr() % 16:
                x = x.clone()
            sms = 132
            if x.is_cuda and torch.cuda.is_available():
                sms = torch.cuda.get_device_properties(x.device).multi_processor_count
            total = N * 36
            lib.conv_flat[min(total, 3 * sms), 128](x, w, bias, out, total)
        else:
            lib.conv_any[(out.numel() + 255) // 256, 256](x, w, bias, out, N, CI, H, W, CO, KH, KW)
        return out
