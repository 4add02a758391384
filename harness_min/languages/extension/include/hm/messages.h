// How an extension's host code talks to Python, which holds the real tensors (see ../../values.py).
#pragma once

#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <array>
#include <cfloat>
#include <climits>
#include <iosfwd>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "abi.h"

// CUDA's own functions, which some C libraries declare too, in another way.
#define exp10 hm_exp10
#define exp10f hm_exp10f
#define rsqrt hm_rsqrt
#define rsqrtf hm_rsqrtf
#define sincos hm_sincos
#define sincosf hm_sincosf
#define sinpi hm_sinpi
#define sinpif hm_sinpif
#define cospi hm_cospi
#define cospif hm_cospif
#define __expf hm_fast_expf
#define __exp10f hm_fast_exp10f
#define __logf hm_fast_logf
#define __log2f hm_fast_log2f
#define __log10f hm_fast_log10f
#define __sinf hm_fast_sinf
#define __cosf hm_fast_cosf
#define __tanf hm_fast_tanf
#define __tanhf hm_fast_tanhf
#define __powf hm_fast_powf
#define __sincosf hm_fast_sincosf

namespace hm {

// Keeps one of Python's tensors alive.
class Handle {
 public:
  struct State {
    int64_t number, holders;
    std::vector<int64_t> sizes, strides;  // what sizes() and strides() point into
  };
  Handle() = default;
  explicit Handle(int64_t number);
  Handle(const Handle& other);
  Handle& operator=(const Handle& other);
  ~Handle();

  State* state = nullptr;
};

struct Value {
  enum Kind : char {
    kNone = 'n',
    kBool = 'b',
    kInt = 'i',
    kReal = 'f',
    kText = 's',
    kBytes = 'y',
    kList = 'l',
    kTensor = 't',
    kDtype = 'd',
    kDevice = 'v',
    kFormat = 'm',
    kSlice = ':',
    kEllipsis = '.',
    kTuple = 'u',
    kOther = '?',
  };
  Value();
  Value(const Value&);
  Value& operator=(const Value&);
  ~Value();
  size_t size() const;
  const Value& operator[](size_t i) const;
  const Value& expect(Kind wanted, const char* name) const;

  Kind kind = kNone;
  int64_t number = 0;
  double real = 0;
  std::string text;
  Handle tensor;
  std::vector<Value> items;
};

// A message is written piece by piece. A list gives its length, and its items follow.
void put_word(Value::Kind kind, int64_t word);
void put_real(double x);
void put_bytes(Value::Kind kind, const void* bytes, size_t size);
void put_value(const Value& value);
void begin(const char* verb, int count);
Value reply();
[[noreturn]] void mismatch(const char* wanted);

// How a C++ type travels: `put` writes one, and `get` reads one as pybind11 would.
template <class T, class = void>
struct As;

template <class T>
void put(const T& x) {
  As<std::decay_t<const T>>::put(x);
}
template <class T>
auto get(const Value& value) {
  return As<std::decay_t<T>>::get(value);
}
template <class... Arguments>
Value ask(const char* verb, const Arguments&... arguments) {
  begin(verb, sizeof...(arguments));
  (put(arguments), ...);
  return reply();
}
template <class Range>
void put_all(const Range& items) {
  put_word(Value::kList, items.size());
  for (const auto& item : items) put(item);
}

struct Bytes {
  const void* start;
  size_t size;
};
int64_t get_integer(const Value& value, int64_t lowest, uint64_t highest);
double get_real(const Value& value);
bool get_bool(const Value& value);

template <>
struct As<Bytes> {
  static void put(Bytes x) { put_bytes(Value::kBytes, x.start, x.size); }
};
template <>
struct As<bool> {
  static void put(bool x) { put_word(Value::kBool, x); }
  static bool get(const Value& value) { return get_bool(value); }
};
template <class T>
struct As<T, std::enable_if_t<std::is_integral_v<T>>> {
  static void put(T x) { put_word(Value::kInt, x); }
  static T get(const Value& value) {
    return get_integer(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
  }
};
template <class T>
struct As<T, std::enable_if_t<std::is_floating_point_v<T>>> {
  static void put(T x) { put_real(x); }
  static T get(const Value& value) { return get_real(value); }
};
template <>
struct As<const char*> {
  static void put(const char* x) { put_bytes(Value::kText, x, strlen(x)); }
  static const char* get(const Value& v) { return v.expect(Value::kText, "a str").text.c_str(); }
};
template <class T>
struct As<T,
          std::enable_if_t<std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>>> {
  static void put(const T& x) { put_bytes(Value::kText, x.data(), x.size()); }
  static T get(const Value& value) { return value.expect(Value::kText, "a str").text; }
};
template <>
struct As<std::nullopt_t> {
  static void put(std::nullopt_t) { put_word(Value::kNone, 0); }
};
template <>
struct As<std::nullptr_t> {
  static void put(std::nullptr_t) { put_word(Value::kNone, 0); }
};
template <class T>
struct As<std::optional<T>> {
  static void put(const std::optional<T>& x) { x ? hm::put(*x) : hm::put(nullptr); }
  static std::optional<T> get(const Value& value) {
    return value.kind == Value::kNone ? std::nullopt : std::optional<T>(hm::get<T>(value));
  }
};
template <class T>
struct As<std::vector<T>> {
  static void put(const std::vector<T>& x) { put_all(x); }
  static std::vector<T> get(const Value& value) {
    std::vector<T> items;
    const size_t count = value.expect(Value::kList, "a list").size();
    for (size_t i = 0; i < count; ++i) items.push_back(hm::get<T>(value[i]));
    return items;
  }
};
template <class T, size_t N>
struct As<std::array<T, N>> {
  static void put(const std::array<T, N>& x) { put_all(x); }
  static std::array<T, N> get(const Value& value) {
    if (value.expect(Value::kList, "a list").size() != N) mismatch("a list of another length");
    std::array<T, N> items;
    for (size_t i = 0; i < N; ++i) items[i] = hm::get<T>(value[i]);
    return items;
  }
};

template <class Tuple, class... T>
struct AsTuple {
  static void put(const Tuple& x) {
    put_word(Value::kTuple, sizeof...(T));
    std::apply([](const auto&... items) { (hm::put(items), ...); }, x);
  }
  static Tuple get(const Value& value) {
    if (value.expect(Value::kList, "a tuple").size() != sizeof...(T)) mismatch("another length");
    size_t i = 0;
    return Tuple{hm::get<T>(value[i++])...};
  }
};
template <class... T>
struct As<std::tuple<T...>> : AsTuple<std::tuple<T...>, T...> {};
template <class A, class B>
struct As<std::pair<A, B>> : AsTuple<std::pair<A, B>, A, B> {};

// Python runs one of ATen's operators, such as "sum.dim_IntList", where the judge can see it.
template <class Result, class... Arguments>
Result op(const char* name, const Arguments&... arguments) {
  const Value result = ask("operator", name, arguments...);
  if constexpr (!std::is_void_v<Result>) return get<Result>(result);
}

}  // namespace hm
