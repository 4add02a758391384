// The math functions and intrinsics that CUDA adds to C's. The fast ones, such as __expf, are
// computed in full precision.
#pragma once

// A function that libm lacks, in both precisions.
#define HM_DERIVED(name, formula)                              \
  HM_INLINE double name(double x) { return formula; }          \
  HM_INLINE float name##f(float x) { return name(double(x)); } \
  HM_INLINE float name(float x) { return name##f(x); }
#define HM_FAST(name) \
  HM_INLINE float __##name(float x) { return name(x); }

// clang-format off
HM_DERIVED(rsqrt, 1 / sqrt(x)) HM_DERIVED(rcbrt, 1 / cbrt(x)) HM_DERIVED(exp10, pow(10.0, x))
HM_DERIVED(sinpi, sin(M_PI * fmod(x, 2.0))) HM_DERIVED(cospi, cos(M_PI * fmod(x, 2.0)))
HM_DERIVED(normcdf, erfc(-x * M_SQRT1_2) / 2)
HM_FAST(expf) HM_FAST(exp10f) HM_FAST(logf) HM_FAST(log2f) HM_FAST(log10f)
HM_FAST(sinf) HM_FAST(cosf) HM_FAST(tanf) HM_FAST(tanhf)

    // clang-format on

    HM_INLINE float pow(float x, int n) {
  return powf(x, n);
}
HM_INLINE float __powf(float x, float y) { return powf(x, y); }
HM_INLINE float fdividef(float x, float y) { return x / y; }
HM_INLINE float __fdividef(float x, float y) { return x / y; }
HM_INLINE float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
HM_INLINE void sincos(double x, double* s, double* c) { *s = sin(x), *c = cos(x); }
HM_INLINE void sincosf(float x, float* s, float* c) { *s = sinf(x), *c = cosf(x); }
HM_INLINE void __sincosf(float x, float* s, float* c) { sincosf(x, s, c); }
HM_INLINE void sincospif(float x, float* s, float* c) { *s = sinpif(x), *c = cospif(x); }

#define HM_REAL(T, letter)                                   \
  HM_INLINE T __##letter##add_rn(T a, T b) { return a + b; } \
  HM_INLINE T __##letter##sub_rn(T a, T b) { return a - b; } \
  HM_INLINE T __##letter##mul_rn(T a, T b) { return a * b; } \
  HM_INLINE T __##letter##div_rn(T a, T b) { return a / b; } \
  HM_INLINE T __##letter##rcp_rn(T x) { return 1 / x; }      \
  HM_INLINE T __##letter##sqrt_rn(T x) { return sqrt(x); }
HM_REAL(float, f)
HM_REAL(double, d)
HM_INLINE float __frsqrt_rn(float x) { return rsqrtf(x); }
HM_INLINE float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
HM_INLINE double __fma_rn(double a, double b, double c) { return fma(a, b, c); }

#define HM_ORDER(R, A, B)                                   \
  HM_INLINE R min(A a, B b) { return (R)a < (R)b ? a : b; } \
  HM_INLINE R max(A a, B b) { return (R)a > (R)b ? a : b; }
#define HM_INTEGER(T)                          \
  HM_ORDER(T, T, T)                            \
  HM_ORDER(unsigned T, unsigned T, unsigned T) \
  HM_ORDER(unsigned T, T, unsigned T)          \
  HM_ORDER(unsigned T, unsigned T, T)
#define HM_REAL_ORDER(R, A, B)                           \
  HM_INLINE R min(A a, B b) { return fmin(R(a), R(b)); } \
  HM_INLINE R max(A a, B b) { return fmax(R(a), R(b)); }
HM_INTEGER(int)
HM_INTEGER(long)
HM_INTEGER(long long)
HM_REAL_ORDER(float, float, float)
HM_REAL_ORDER(double, double, double)
HM_REAL_ORDER(double, float, double)
HM_REAL_ORDER(double, double, float)
HM_INLINE unsigned umin(unsigned a, unsigned b) { return min(a, b); }
HM_INLINE unsigned umax(unsigned a, unsigned b) { return max(a, b); }
HM_INLINE long long llmin(long long a, long long b) { return min(a, b); }
HM_INLINE long long llmax(long long a, long long b) { return max(a, b); }

namespace hm {
// A GPU's conversion to an integer saturates, and turns NaN into 0.
template <class T>
HM_INLINE T saturated(double whole) {
  constexpr T high = T(-1) < 0 ? T(~0ull >> (65 - 8 * sizeof(T))) : T(-1), low = T(~high);
  return whole != whole ? 0 : whole >= double(high) ? high : whole <= double(low) ? low : T(whole);
}
}  // namespace hm

#define HM_TO_INTEGER(name, From, To)                                            \
  HM_INLINE To name##_rn(From x) { return hm::saturated<To>(rint(double(x))); }  \
  HM_INLINE To name##_rz(From x) { return hm::saturated<To>(trunc(double(x))); } \
  HM_INLINE To name##_ru(From x) { return hm::saturated<To>(ceil(double(x))); }  \
  HM_INLINE To name##_rd(From x) { return hm::saturated<To>(floor(double(x))); }
HM_TO_INTEGER(__float2int, float, int)
HM_TO_INTEGER(__float2uint, float, unsigned)
HM_TO_INTEGER(__float2ll, float, long long)
HM_TO_INTEGER(__double2int, double, int)
HM_TO_INTEGER(__double2ll, double, long long)
HM_INLINE float __int2float_rn(int x) { return x; }
HM_INLINE float __uint2float_rn(unsigned x) { return x; }
HM_INLINE float __ll2float_rn(long long x) { return x; }
HM_INLINE float __double2float_rn(double x) { return x; }
HM_INLINE double __int2double_rn(int x) { return x; }

HM_INLINE int __float_as_int(float x) { return hm::bits_as<int>(x); }
HM_INLINE unsigned __float_as_uint(float x) { return hm::bits_as<unsigned>(x); }
HM_INLINE float __int_as_float(int x) { return hm::bits_as<float>(x); }
HM_INLINE float __uint_as_float(unsigned x) { return hm::bits_as<float>(x); }
HM_INLINE long long __double_as_longlong(double x) { return hm::bits_as<long long>(x); }
HM_INLINE double __longlong_as_double(long long x) { return hm::bits_as<double>(x); }

HM_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
HM_INLINE int __popcll(hm::u64 x) { return __builtin_popcountll(x); }
HM_INLINE int __ffs(int x) { return __builtin_ffs(x); }
HM_INLINE int __ffsll(long long x) { return __builtin_ffsll(x); }
HM_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
HM_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
HM_INLINE int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
HM_INLINE unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
HM_INLINE int __mulhi(int a, int b) { return (long long)a * b >> 32; }
HM_INLINE unsigned __umulhi(unsigned a, unsigned b) { return hm::u64(a) * b >> 32; }
HM_INLINE hm::u64 __umul64hi(hm::u64 a, hm::u64 b) { return (unsigned __int128)a * b >> 64; }
HM_INLINE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (hm::u64(high) << 32 | low) << (shift & 31) >> 32;
}
HM_INLINE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (hm::u64(high) << 32 | low) >> (shift & 31);
}
HM_INLINE unsigned __brev(unsigned x) {
  x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
  x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
  return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}
HM_INLINE unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  hm::u64 bytes = hm::u64(y) << 32 | x;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}
HM_INLINE int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
  return sum;
}
HM_INLINE unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += uint8_t(a >> shift) * uint8_t(b >> shift);
  return sum;
}
