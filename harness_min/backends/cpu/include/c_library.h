// What kernels use of the C library, where the real one's headers are kept out as under NVRTC.
#pragma once

#define __CUDACC_RTC__ 1
#define __host__
#define NULL __null
#define offsetof(type, member) __builtin_offsetof(type, member)

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;

#define __global__
#include "../../include/prelude.h"
#undef __global__

HM_INLINE void* operator new(size_t, void* place) noexcept { return place; }
HM_INLINE void* memcpy(void* to, const void* from, size_t n) { return __tsan_memcpy(to, from, n); }
HM_INLINE void* memset(void* to, int byte, size_t n) { return __tsan_memset(to, byte, n); }
HM_INLINE long clock() { return hm_clock(); }

#define HM_LIBM1(name)             \
  extern "C" double name(double);  \
  extern "C" float name##f(float); \
  HM_INLINE float name(float x) { return name##f(x); }
#define HM_LIBM2(name)                                                     \
  extern "C" double name(double, double);                                  \
  extern "C" float name##f(float, float);                                  \
  HM_INLINE float name(float x, float y) { return name##f(x, y); }         \
  template <class A, class B, class = decltype(double(A()) + double(B()))> \
  HM_INLINE double name(A x, B y) {                                        \
    return name(double(x), double(y));                                     \
  }

// clang-format off
HM_LIBM1(acos) HM_LIBM1(acosh) HM_LIBM1(asin) HM_LIBM1(asinh) HM_LIBM1(atan) HM_LIBM1(atanh)
HM_LIBM1(cbrt) HM_LIBM1(ceil) HM_LIBM1(cos) HM_LIBM1(cosh) HM_LIBM1(erf) HM_LIBM1(erfc)
HM_LIBM1(exp) HM_LIBM1(exp2) HM_LIBM1(expm1) HM_LIBM1(fabs) HM_LIBM1(floor) HM_LIBM1(lgamma)
HM_LIBM1(log) HM_LIBM1(log10) HM_LIBM1(log1p) HM_LIBM1(log2) HM_LIBM1(logb) HM_LIBM1(nearbyint)
HM_LIBM1(rint) HM_LIBM1(round) HM_LIBM1(sin) HM_LIBM1(sinh) HM_LIBM1(sqrt) HM_LIBM1(tan)
HM_LIBM1(tanh) HM_LIBM1(tgamma) HM_LIBM1(trunc)
HM_LIBM2(atan2) HM_LIBM2(copysign) HM_LIBM2(fdim) HM_LIBM2(fmax) HM_LIBM2(fmin) HM_LIBM2(fmod)
HM_LIBM2(hypot) HM_LIBM2(nextafter) HM_LIBM2(pow) HM_LIBM2(remainder)

extern "C" {
double fma(double, double, double), ldexp(double, int), scalbn(double, int);
float fmaf(float, float, float), ldexpf(float, int), scalbnf(float, int);
long lrint(double), lrintf(float), lround(double), lroundf(float);
long long llrint(double), llrintf(float), llround(double), llroundf(float);
int ilogb(double), ilogbf(float);
}
// clang-format on

HM_INLINE float fma(float a, float b, float c) { return fmaf(a, b, c); }

#define HM_CLASSIFY(T)                                           \
  HM_INLINE bool isnan(T x) { return __builtin_isnan(x); }       \
  HM_INLINE bool isinf(T x) { return __builtin_isinf(x); }       \
  HM_INLINE bool isfinite(T x) { return __builtin_isfinite(x); } \
  HM_INLINE bool signbit(T x) { return __builtin_signbit(x); }   \
  HM_INLINE T abs(T x) { return fabs(x); }
HM_CLASSIFY(float)
HM_CLASSIFY(double)

HM_INLINE float nanf(const char*) { return NAN; }
HM_INLINE float frexpf(float x, int* exponent) {
  int found = x == 0 || !isfinite(x) ? 0 : ilogbf(x) + 1;
  *exponent = found;
  return ldexpf(x, -found);
}
HM_INLINE float modff(float x, float* whole) {
  *whole = truncf(x);
  return copysignf(isinf(x) ? 0 : x - truncf(x), x);
}
HM_INLINE int abs(int x) { return x < 0 ? -x : x; }
HM_INLINE long abs(long x) { return x < 0 ? -x : x; }
HM_INLINE long long abs(long long x) { return x < 0 ? -x : x; }
HM_INLINE long labs(long x) { return abs(x); }
HM_INLINE long long llabs(long long x) { return abs(x); }
