// at::Half and at::BFloat16. Unlike CUDA's own types they compute in float, and mix with others.
#pragma once

#include "messages.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#define HM_LIKE_CUDAS(T, Cudas)                      \
  HM_INLINE T(const Cudas& other) : x(other.bits) {} \
  HM_INLINE operator Cudas() const { return Cudas##_raw{x}; }
#else
#define HM_LIKE_CUDAS(T, Cudas)
#endif

#define HM_MIXED(T, op, Other, Result)                                          \
  HM_INLINE Result operator op(T a, Other b) { return Result(a) op Result(b); } \
  HM_INLINE Result operator op(Other a, T b) { return Result(a) op Result(b); }
#define HM_HALF_OPERATOR(T, op)                                                         \
  HM_INLINE T operator op(const T& a, const T& b) { return float(a) op float(b); }      \
  HM_INLINE T& operator op## = (T & a, const T& b) { return a = a op b; }               \
  HM_INLINE float& operator op## = (float& a, const T& b) { return a op## = float(b); } \
  HM_MIXED(T, op, float, float)                                                         \
  HM_MIXED(T, op, double, double)                                                       \
  HM_MIXED(T, op, int, T)                                                               \
  HM_MIXED(T, op, int64_t, T)

// Without these, a comparison could as well convert to CUDA's type as to float.
#define HM_HALF_COMPARISON(T, op)                                       \
  HM_INLINE bool operator op(T a, T b) { return float(a) op float(b); } \
  template <class N, class = std::enable_if_t<std::is_arithmetic_v<N>>> \
  HM_INLINE bool operator op(T a, N b) {                                \
    return float(a) op b;                                               \
  }                                                                     \
  template <class N, class = std::enable_if_t<std::is_arithmetic_v<N>>> \
  HM_INLINE bool operator op(N a, T b) {                                \
    return a op float(b);                                               \
  }

#define HM_HALF(T, Cudas, fraction_bits, largest, smallest, step)                                \
  namespace c10 {                                                                                \
  struct alignas(2) T {                                                                          \
    unsigned short x;                                                                            \
    struct from_bits_t {};                                                                       \
    HM_INLINE static constexpr from_bits_t from_bits() { return {}; }                            \
    T() = default;                                                                               \
    HM_INLINE constexpr T(unsigned short bits, from_bits_t) : x(bits) {}                         \
    HM_INLINE T(float value) : x(hm_narrow(value, fraction_bits, 'n')) {}                        \
    HM_INLINE operator float() const { return hm_widen(x, fraction_bits); }                      \
    HM_LIKE_CUDAS(T, Cudas)                                                                      \
  };                                                                                             \
  HM_INLINE T operator-(const T& a) { return -float(a); }                                        \
  HM_HALF_COMPARISON(T, <)                                                                       \
  HM_HALF_COMPARISON(T, <=) HM_HALF_COMPARISON(T, ==) HM_HALF_COMPARISON(T, >)                   \
      HM_HALF_COMPARISON(T, >=) HM_HALF_COMPARISON(T, !=) HM_HALF_OPERATOR(T, +)                 \
          HM_HALF_OPERATOR(T, -) HM_HALF_OPERATOR(T, *) HM_HALF_OPERATOR(T, /)                   \
  }                                                                                              \
  template <>                                                                                    \
  struct std::numeric_limits<c10::T> {                                                           \
    static constexpr bool is_specialized = true, is_signed = true, is_integer = false;           \
    static constexpr bool has_infinity = true, has_quiet_NaN = true;                             \
    static constexpr c10::T of(int bits) { return {(unsigned short)bits, c10::T::from_bits()}; } \
    static constexpr c10::T max() { return of(largest); }                                        \
    static constexpr c10::T lowest() { return of(0x8000 | largest); }                            \
    static constexpr c10::T min() { return of(smallest); }                                       \
    static constexpr c10::T epsilon() { return of(step); }                                       \
    static constexpr c10::T infinity() { return of(largest + 1); }                               \
    static constexpr c10::T quiet_NaN() { return of(0x7FFF); }                                   \
  };                                                                                             \
  template <>                                                                                    \
  struct hm::As<c10::T> : hm::As<float> {};

HM_HALF(Half, __half, 10, 0x7BFF, 0x0400, 0x1400)
HM_HALF(BFloat16, __nv_bfloat16, 7, 0x7F7F, 0x0080, 0x3C00)
