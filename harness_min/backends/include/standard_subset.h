// The part of the C++ standard library that kernels use, for compilers that are given none.
#ifdef HM_INLINE  // the CPU runner's
#define HM_FOR_GPU HM_INLINE
#else
#define HM_FOR_GPU __device__
#endif

namespace std {

// clang-format off
using ::abs, ::acos, ::asin, ::atan, ::atan2, ::cbrt, ::ceil, ::copysign, ::cos, ::cosh, ::erf,
    ::erfc, ::exp, ::exp2, ::expm1, ::fabs, ::floor, ::fma, ::fmax, ::fmin, ::fmod, ::hypot,
    ::isfinite, ::isinf, ::isnan, ::log, ::log10, ::log1p, ::log2, ::nearbyint, ::pow, ::ptrdiff_t,
    ::rint, ::round, ::signbit, ::sin, ::sinh, ::sqrt, ::tan, ::tanh, ::trunc, ::expf, ::logf,
    ::sqrtf, ::fabsf, ::powf, ::tanhf, ::fmaxf, ::fminf, ::memcpy, ::memset;

template <class T> HM_FOR_GPU constexpr T min(T a, T b) { return b < a ? b : a; }
template <class T> HM_FOR_GPU constexpr T max(T a, T b) { return a < b ? b : a; }
template <class T> HM_FOR_GPU constexpr T clamp(T x, T low, T high) { return x < low ? low : high < x ? high : x; }
template <class T> HM_FOR_GPU void swap(T& a, T& b) { T held = a; a = b; b = held; }

template <class T, T Value> struct integral_constant {
  using value_type = T;
  static constexpr T value = Value;
  HM_FOR_GPU constexpr operator T() const { return Value; }
};
template <bool Value> using bool_constant = integral_constant<bool, Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
template <class A, class B> struct is_same : false_type {};
template <class A> struct is_same<A, A> : true_type {};
template <class A, class B> constexpr bool is_same_v = is_same<A, B>::value;
template <bool, class A, class B> struct conditional { using type = A; };
template <class A, class B> struct conditional<false, A, B> { using type = B; };
template <bool If, class A, class B> using conditional_t = typename conditional<If, A, B>::type;
template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool If, class T = void> using enable_if_t = typename enable_if<If, T>::type;
template <class T> struct remove_cv { using type = T; };
template <class T> struct remove_cv<const T> { using type = T; };
template <class T> struct remove_cv<volatile T> { using type = T; };
template <class T> struct remove_cv<const volatile T> { using type = T; };
template <class T> using remove_cv_t = typename remove_cv<T>::type;

template <class T, class... Any> using hm_is_among = bool_constant<(is_same_v<remove_cv_t<T>, Any> || ...)>;
template <class T> struct is_floating_point : hm_is_among<T, float, double> {};
template <class T> struct is_integral : hm_is_among<T, bool, char, signed char, unsigned char, short,
    unsigned short, int, unsigned, long, unsigned long, long long, unsigned long long> {};
template <class T> constexpr bool is_floating_point_v = is_floating_point<T>::value;
template <class T> constexpr bool is_integral_v = is_integral<T>::value;

template <class T> struct numeric_limits {
  static_assert(is_integral_v<T>, "numeric_limits is given for integers, float and double only");
  HM_FOR_GPU static constexpr T max() { return T(-1) < 0 ? T(~0ull >> (65 - 8 * sizeof(T))) : T(-1); }
  HM_FOR_GPU static constexpr T min() { return T(-1) < 0 ? T(-max() - 1) : T(0); }
  HM_FOR_GPU static constexpr T lowest() { return min(); }
};
#define HM_REAL_LIMITS(T, PREFIX)                                        \
  template <> struct numeric_limits<T> {                                 \
    HM_FOR_GPU static constexpr T max() { return PREFIX##_MAX; }         \
    HM_FOR_GPU static constexpr T min() { return PREFIX##_MIN; }         \
    HM_FOR_GPU static constexpr T lowest() { return -PREFIX##_MAX; }     \
    HM_FOR_GPU static constexpr T epsilon() { return PREFIX##_EPSILON; } \
    HM_FOR_GPU static constexpr T infinity() { return INFINITY; }        \
    HM_FOR_GPU static constexpr T quiet_NaN() { return NAN; }            \
  };
HM_REAL_LIMITS(float, FLT)
HM_REAL_LIMITS(double, DBL)
// clang-format on

}  // namespace std
