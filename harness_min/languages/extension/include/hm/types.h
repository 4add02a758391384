// The small types of torch's C++ API: dtypes, devices, options, scalars and lists of numbers.
#pragma once

#include "errors.h"
#include "halves.h"

// The numbers are torch's own, and values.py has the same.
#define HM_DTYPES(_)                                                                               \
  _(uint8_t, Byte, 0)                                                                              \
  _(int8_t, Char, 1) _(int16_t, Short, 2) _(int, Int, 3) _(int64_t, Long, 4) _(c10::Half, Half, 5) \
      _(float, Float, 6) _(double, Double, 7) _(bool, Bool, 11) _(c10::BFloat16, BFloat16, 15)     \
          _(uint16_t, UInt16, 27) _(uint32_t, UInt32, 28) _(uint64_t, UInt64, 29)

namespace c10 {

using std::make_optional, std::nullopt, std::nullopt_t, std::optional, std::string_view;

#define HM_ENUMERATOR(T, name, number) name = number,
enum class ScalarType : int8_t { HM_DTYPES(HM_ENUMERATOR) ComplexFloat = 9, ComplexDouble = 10 };

template <class T>
struct CppTypeToScalarType;
namespace impl {
template <ScalarType>
struct ScalarTypeToCPPType;
template <ScalarType Type>
using ScalarTypeToCPPTypeT = typename ScalarTypeToCPPType<Type>::type;
}  // namespace impl
#define HM_DTYPE(T, name, number)                                                 \
  constexpr ScalarType k##name = ScalarType::name;                                \
  template <>                                                                     \
  struct CppTypeToScalarType<T> : std::integral_constant<ScalarType, k##name> {}; \
  template <>                                                                     \
  struct impl::ScalarTypeToCPPType<k##name> {                                     \
    using type = T;                                                               \
  };
HM_DTYPES(HM_DTYPE)

const char* toString(ScalarType type);
size_t elementSize(ScalarType type);
inline bool isFloatingType(ScalarType t) { return (t >= kHalf && t <= kDouble) || t == kBFloat16; }

enum class DeviceType : int8_t { CPU, CUDA };
constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA;
using DeviceIndex = int8_t;

struct Device {
  Device(DeviceType type, DeviceIndex index = -1) : type_(type), index_(index) {}
  Device(const std::string& name);
  DeviceType type() const { return type_; }
  DeviceIndex index() const { return index_; }
  bool has_index() const { return index_ != -1; }
  bool is_cuda() const { return type_ == kCUDA; }
  bool is_cpu() const { return type_ == kCPU; }
  std::string str() const;
  bool operator==(const Device& other) const {
    return type_ == other.type_ && index_ == other.index_;
  }
  bool operator!=(const Device& other) const { return !(*this == other); }

 private:
  DeviceType type_;
  DeviceIndex index_;
};

enum class Layout : int8_t { Strided };
constexpr Layout kStrided = Layout::Strided;
enum class MemoryFormat : int8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

}  // namespace c10

namespace caffe2 {

// What dtype() returns.
struct TypeMeta {
  c10::ScalarType type;
  c10::ScalarType toScalarType() const { return type; }
  size_t itemsize() const { return c10::elementSize(type); }
  std::string_view name() const { return c10::toString(type); }
  template <class T>
  bool Match() const {
    return type == c10::CppTypeToScalarType<T>::value;
  }
};
#define HM_COMPARE_DTYPES(op)                                                    \
  inline bool operator op(TypeMeta a, TypeMeta b) { return a.type op b.type; }   \
  inline bool operator op(TypeMeta a, c10::ScalarType b) { return a.type op b; } \
  inline bool operator op(c10::ScalarType a, TypeMeta b) { return a op b.type; }
HM_COMPARE_DTYPES(==)
HM_COMPARE_DTYPES(!=)

}  // namespace caffe2

namespace c10 {

inline ScalarType typeMetaToScalarType(caffe2::TypeMeta meta) { return meta.type; }

class TensorOptions {
 public:
  TensorOptions() = default;
  TensorOptions(ScalarType type) : dtype_(type) {}
  TensorOptions(caffe2::TypeMeta meta) : dtype_(meta.type) {}
  TensorOptions(Layout) {}
  TensorOptions(MemoryFormat format) : format_(format) {}
  template <class... A, class = std::enable_if_t<std::is_constructible_v<Device, A&&...>>>
  TensorOptions(A&&... device) : device_(Device(std::forward<A>(device)...)) {}

  TensorOptions dtype(optional<ScalarType> type) const;
  TensorOptions dtype(caffe2::TypeMeta meta) const { return dtype(meta.type); }
  template <class T>
  TensorOptions dtype() const {
    return dtype(CppTypeToScalarType<T>::value);
  }
  TensorOptions device(Device device) const;
  TensorOptions device(DeviceType type, DeviceIndex index) const { return device({type, index}); }
  TensorOptions device(const char* name) const { return device(Device(name)); }
  TensorOptions memory_format(optional<MemoryFormat> format) const;
  TensorOptions layout(Layout) const { return *this; }
  TensorOptions requires_grad(bool wanted) const;
  TensorOptions pinned_memory(bool wanted) const;

  caffe2::TypeMeta dtype() const;
  Device device() const;
  optional<ScalarType> dtype_opt() const { return dtype_; }
  optional<Device> device_opt() const { return device_; }
  optional<MemoryFormat> memory_format_opt() const { return format_; }
  nullopt_t layout_opt() const { return nullopt; }
  nullopt_t pinned_memory_opt() const { return nullopt; }

 private:
  optional<ScalarType> dtype_;
  optional<Device> device_;
  optional<MemoryFormat> format_;
};

inline TensorOptions dtype(ScalarType type) { return type; }
inline TensorOptions dtype(caffe2::TypeMeta meta) { return meta; }
template <class T>
TensorOptions dtype() {
  return CppTypeToScalarType<T>::value;
}
inline TensorOptions device(Device device) { return device; }
inline TensorOptions layout(Layout layout) { return layout; }
inline TensorOptions requires_grad(bool wanted = true) {
  return TensorOptions().requires_grad(wanted);
}

class Scalar {
 public:
  Scalar() : Scalar(0) {}
  Scalar(Half x) : Scalar(float(x)) {}
  Scalar(BFloat16 x) : Scalar(float(x)) {}
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Scalar(T x) {
    if constexpr (std::is_floating_point_v<T>) {
      kind = hm::Value::kReal, real = x;
    } else {
      kind = std::is_same_v<T, bool> ? hm::Value::kBool : hm::Value::kInt, whole = x;
    }
  }
  template <class T>
  T to() const {
    return isFloatingPoint() ? T(real) : T(whole);
  }
  float toFloat() const { return isFloatingPoint() ? real : whole; }
  double toDouble() const { return isFloatingPoint() ? real : whole; }
  int64_t toLong() const { return isFloatingPoint() ? int64_t(real) : whole; }
  int toInt() const { return toLong(); }
  bool toBool() const { return toDouble(); }
  bool isFloatingPoint() const { return kind == hm::Value::kReal; }
  bool isIntegral(bool or_bool) const {
    return kind == hm::Value::kInt || (or_bool && !isFloatingPoint());
  }

  hm::Value::Kind kind;
  double real = 0;
  int64_t whole = 0;
};

// A view of items that someone else holds.
template <class T>
class ArrayRef {
 public:
  using value_type = T;
  using iterator = const T*;
  using const_iterator = const T*;
  constexpr ArrayRef() = default;
  constexpr ArrayRef(const T& only) : start_(&only), size_(1) {}
  constexpr ArrayRef(const T* start, size_t size) : start_(start), size_(size) {}
  constexpr ArrayRef(const T* start, const T* end) : start_(start), size_(end - start) {}
  constexpr ArrayRef(const std::initializer_list<T>& items)
      : ArrayRef(items.begin(), items.size()) {}
  template <class Allocator>
  ArrayRef(const std::vector<T, Allocator>& items) : ArrayRef(items.data(), items.size()) {}
  template <size_t N>
  constexpr ArrayRef(const std::array<T, N>& items) : ArrayRef(items.data(), N) {}
  template <size_t N>
  constexpr ArrayRef(const T (&items)[N]) : ArrayRef(items, N) {}

  constexpr const T* begin() const { return start_; }
  constexpr const T* end() const { return start_ + size_; }
  constexpr const T* cbegin() const { return begin(); }
  constexpr const T* cend() const { return end(); }
  constexpr auto rbegin() const { return std::make_reverse_iterator(end()); }
  constexpr auto rend() const { return std::make_reverse_iterator(begin()); }
  constexpr const T* data() const { return start_; }
  constexpr size_t size() const { return size_; }
  constexpr bool empty() const { return !size_; }
  constexpr const T& operator[](size_t i) const { return start_[i]; }
  const T& at(size_t i) const {
    if (i >= size_) throw Error("ArrayRef: invalid index");
    return start_[i];
  }
  const T& front() const { return at(0); }
  const T& back() const { return at(size_ - 1); }
  ArrayRef slice(size_t first, size_t count) const {
    if (first + count > size_) throw Error("ArrayRef: invalid slice");
    return {start_ + first, count};
  }
  ArrayRef slice(size_t first) const { return slice(first, size_ - first); }
  std::vector<T> vec() const { return std::vector<T>(begin(), end()); }
  bool equals(ArrayRef other) const {
    bool same = size_ == other.size_;
    for (size_t i = 0; same && i < size_; ++i) same = start_[i] == other[i];
    return same;
  }

 private:
  const T* start_ = nullptr;
  size_t size_ = 0;
};
#define HM_COMPARE_LISTS(A, B)                    \
  template <class T>                              \
  bool operator==(const A<T>& a, const B<T>& b) { \
    return ArrayRef<T>(a).equals(b);              \
  }                                               \
  template <class T>                              \
  bool operator!=(const A<T>& a, const B<T>& b) { \
    return !(a == b);                             \
  }
HM_COMPARE_LISTS(ArrayRef, ArrayRef)
HM_COMPARE_LISTS(ArrayRef, std::vector)
HM_COMPARE_LISTS(std::vector, ArrayRef)
using IntArrayRef = ArrayRef<int64_t>;

struct OptionalIntArrayRef {
  OptionalIntArrayRef() = default;
  OptionalIntArrayRef(nullopt_t) {}
  OptionalIntArrayRef(const int64_t& only) : list(only) {}
  OptionalIntArrayRef(const std::initializer_list<int64_t>& items) : list(IntArrayRef(items)) {}
  OptionalIntArrayRef(const std::vector<int64_t>& items) : list(items) {}
  OptionalIntArrayRef(IntArrayRef items) : list(items) {}
  bool has_value() const { return list.has_value(); }
  IntArrayRef operator*() const { return *list; }
  optional<IntArrayRef> list;
};

template <class First, class T>
std::vector<T> irange(First first, T end) {
  std::vector<T> numbers;
  for (T i = first; i < end; ++i) numbers.push_back(i);
  return numbers;
}
template <class T>
std::vector<T> irange(T end) {
  return irange(0, end);
}

// What the bodies of torch's generated operators call.
using SymInt = int64_t;
inline IntArrayRef fromIntArrayRefSlow(IntArrayRef list) { return list; }
inline optional<ScalarType> optTypeMetaToScalarType(optional<ScalarType> type) { return type; }
namespace impl {
inline optional<MemoryFormat> check_tensor_options_and_extract_memory_format(
    const TensorOptions& options, optional<MemoryFormat> format) {
  return format ? format : options.memory_format_opt();
}
}  // namespace impl

}  // namespace c10

namespace hm {

template <class T, Value::Kind Kind>
struct AsEnum {
  static void put(T x) { put_word(Kind, int(x)); }
  static T get(const Value& value) { return T(value.expect(Kind, "a dtype or a format").number); }
};
template <>
struct As<c10::ScalarType> : AsEnum<c10::ScalarType, Value::kDtype> {};
template <>
struct As<c10::MemoryFormat> : AsEnum<c10::MemoryFormat, Value::kFormat> {};
template <>
struct As<caffe2::TypeMeta> {
  static void put(caffe2::TypeMeta meta) { hm::put(meta.type); }
};
template <>
struct As<c10::Layout> {
  static void put(c10::Layout) { hm::put(nullptr); }
};
template <>
struct As<c10::Device> {
  static void put(c10::Device device);
  static c10::Device get(const Value& value);
};
template <>
struct As<c10::DeviceType> : As<c10::Device> {};
template <>
struct As<c10::TensorOptions> {
  static void put(const c10::TensorOptions& x) { hm::put(std::tuple(x.dtype(), x.device())); }
};
template <>
struct As<c10::Scalar> {
  static void put(const c10::Scalar& x);
  static c10::Scalar get(const Value& value);
};
template <class T>
struct As<c10::ArrayRef<T>> {
  static void put(c10::ArrayRef<T> items) { put_all(items); }
  static std::vector<T> get(const Value& value) { return hm::get<std::vector<T>>(value); }
};
template <>
struct As<c10::OptionalIntArrayRef> {
  static void put(const c10::OptionalIntArrayRef& items) { hm::put(items.list); }
};

}  // namespace hm

#define HM_PRINTABLE(Type)                                                                      \
  template <class C, class Traits>                                                              \
  std::basic_ostream<C, Traits>& operator<<(std::basic_ostream<C, Traits>& to, const Type& x) { \
    return to << c10::str(x);                                                                   \
  }
namespace c10 {
HM_PRINTABLE(IntArrayRef)
HM_PRINTABLE(ScalarType) HM_PRINTABLE(Device) HM_PRINTABLE(Scalar) HM_PRINTABLE(TensorOptions)
    HM_PRINTABLE(DeviceType)
}
namespace caffe2 {
HM_PRINTABLE(TypeMeta)
}
