// AT_DISPATCH_*, and the types in which torch accumulates.
#pragma once

#include "tensor.h"

namespace hm {

template <class T>
c10::ScalarType dispatched(const T& type) {
  constexpr bool is_deprecated = std::is_same_v<T, at::DeprecatedTypeProperties>;
  static_assert(
      std::is_same_v<T, c10::ScalarType> || (is_deprecated && HM_DISPATCHES_ON_TYPE),
      "torch: AT_DISPATCH takes x.scalar_type() in this version, not x.type() or x.dtype()");
  if constexpr (is_deprecated) return type.scalarType();
  if constexpr (std::is_same_v<T, c10::ScalarType>) return type;
}

}  // namespace hm

#define AT_DISPATCH_SWITCH(TYPE, NAME, ...)                                                \
  [&] {                                                                                    \
    switch (const at::ScalarType hm_type = hm::dispatched(TYPE)) {                         \
      __VA_ARGS__                                                                          \
      default:                                                                             \
        hm::fail("", "\"", NAME, "\" not implemented for '", c10::toString(hm_type), "'"); \
    }                                                                                      \
  }()
#define HM_CASE(alias, TYPE, ...)                        \
  case TYPE: {                                           \
    using alias = c10::impl::ScalarTypeToCPPTypeT<TYPE>; \
    return __VA_ARGS__();                                \
  }
#define AT_DISPATCH_CASE(TYPE, ...) HM_CASE(scalar_t, TYPE, __VA_ARGS__)

#define AT_DISPATCH_CASE_FLOATING_TYPES(...) \
  AT_DISPATCH_CASE(at::kDouble, __VA_ARGS__) AT_DISPATCH_CASE(at::kFloat, __VA_ARGS__)
#define AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES(...) \
  AT_DISPATCH_CASE(at::kHalf, __VA_ARGS__) AT_DISPATCH_CASE(at::kBFloat16, __VA_ARGS__)
#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...)                                         \
  AT_DISPATCH_CASE(at::kByte, __VA_ARGS__)                                           \
  AT_DISPATCH_CASE(at::kChar, __VA_ARGS__) AT_DISPATCH_CASE(at::kShort, __VA_ARGS__) \
      AT_DISPATCH_CASE(at::kInt, __VA_ARGS__) AT_DISPATCH_CASE(at::kLong, __VA_ARGS__)
#define AT_DISPATCH_CASE_ALL_TYPES(...) \
  AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__) AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__)

// A family of types, and up to three more.
#define HM_AND0(family, TYPE, NAME, ...) \
  AT_DISPATCH_SWITCH(TYPE, NAME, AT_DISPATCH_CASE_##family##_TYPES(__VA_ARGS__))
#define HM_AND1(family, A, TYPE, NAME, ...) \
  AT_DISPATCH_SWITCH(                       \
      TYPE, NAME, AT_DISPATCH_CASE_##family##_TYPES(__VA_ARGS__) AT_DISPATCH_CASE(A, __VA_ARGS__))
#define HM_AND2(family, A, B, TYPE, NAME, ...)                      \
  AT_DISPATCH_SWITCH(TYPE, NAME,                                    \
                     AT_DISPATCH_CASE_##family##_TYPES(__VA_ARGS__) \
                         AT_DISPATCH_CASE(A, __VA_ARGS__) AT_DISPATCH_CASE(B, __VA_ARGS__))
#define HM_AND3(family, A, B, C, TYPE, NAME, ...)                                          \
  AT_DISPATCH_SWITCH(TYPE, NAME,                                                           \
                     AT_DISPATCH_CASE_##family##_TYPES(__VA_ARGS__)                        \
                         AT_DISPATCH_CASE(A, __VA_ARGS__) AT_DISPATCH_CASE(B, __VA_ARGS__) \
                             AT_DISPATCH_CASE(C, __VA_ARGS__))

#define AT_DISPATCH_FLOATING_TYPES(...) HM_AND0(FLOATING, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(...) HM_AND1(FLOATING, at::kHalf, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND(...) HM_AND1(FLOATING, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND2(...) HM_AND2(FLOATING, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND3(...) HM_AND3(FLOATING, __VA_ARGS__)
#define AT_DISPATCH_REDUCED_FLOATING_TYPES(...) HM_AND0(REDUCED_FLOATING, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES(...) HM_AND0(INTEGRAL, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES_AND(...) HM_AND1(INTEGRAL, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES(...) HM_AND0(ALL, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND(...) HM_AND1(ALL, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND2(...) HM_AND2(ALL, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND3(...) HM_AND3(ALL, __VA_ARGS__)
#define AT_DISPATCH_INDEX_TYPES(TYPE, NAME, ...)             \
  AT_DISPATCH_SWITCH(TYPE, NAME,                             \
                     HM_CASE(index_t, at::kInt, __VA_ARGS__) \
                         HM_CASE(index_t, at::kLong, __VA_ARGS__))

namespace at {

template <class T>
using opmath_type = ::std::conditional_t<::std::is_class_v<T>, float, T>;
template <class T, bool OnGpu>
using acc_type = ::std::conditional_t<
    ::std::is_integral_v<T>, ::std::conditional_t<::std::is_same_v<T, bool>, bool, int64_t>,
    ::std::conditional_t<!OnGpu && ::std::is_same_v<T, float>, double, opmath_type<T>>>;

template <class T>
HM_INLINE T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

}  // namespace at
