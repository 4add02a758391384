// at::Tensor, as a handle on one of Python's. The operators that a source names are declared as
// the installed torch declares them: operators.py writes the two files that are included below.
#pragma once

#include "accessors.h"

namespace at {

using namespace c10;
class Tensor;
using TensorList = ArrayRef<Tensor>;
using ITensorListRef = TensorList;

namespace Reduction {
enum Reduction { None, Mean, Sum };
}
namespace indexing {
struct TensorIndex;
}

// What type() returns.
struct DeprecatedTypeProperties {
  ScalarType dtype;
  Device device;
  bool is_cuda() const { return device.is_cuda(); }
  ScalarType scalarType() const { return dtype; }
  DeviceType device_type() const { return device.type(); }
  operator TensorOptions() const { return TensorOptions(dtype).device(device); }
  bool operator==(const DeprecatedTypeProperties& o) const {
    return dtype == o.dtype && device == o.device;
  }
  bool operator!=(const DeprecatedTypeProperties& other) const { return !(*this == other); }
};

}  // namespace at

template <>
struct hm::As<at::Tensor> {
  static void put(const at::Tensor& x);
  static at::Tensor get(const Value& value);
};

namespace at {

class Tensor {
 public:
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor& operator=(const Tensor&) & = default;
  // As in torch, x[0] = y writes into x.
  Tensor operator=(const Tensor& other) &&;
  Tensor operator=(const Scalar& value) &&;

  bool defined() const { return handle.state; }
  void reset() { handle = {}; }
  int64_t dim() const, numel() const, storage_offset() const, get_device() const;
  int64_t size(int64_t axis) const, stride(int64_t axis) const;
  int64_t ndimension() const { return dim(); }
  int64_t element_size() const { return elementSize(scalar_type()); }
  size_t itemsize() const { return element_size(); }
  size_t nbytes() const { return numel() * element_size(); }
  IntArrayRef sizes() const, strides() const;
  ScalarType scalar_type() const;
  caffe2::TypeMeta dtype() const { return {scalar_type()}; }
  Device device() const;
  Layout layout() const { return kStrided; }
  TensorOptions options() const { return type(); }
  DeprecatedTypeProperties type() const { return {scalar_type(), device()}; }
  bool is_cuda() const { return defined() && device().is_cuda(); }
  bool is_cpu() const { return defined() && device().is_cpu(); }
  bool is_floating_point() const { return isFloatingType(scalar_type()); }
  bool is_sparse() const { return false; }
  bool is_same(const Tensor& other) const, requires_grad() const;
  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;

  Tensor contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  Tensor cpu() const, cuda() const, toType(ScalarType type) const;
  Tensor to(Device device, caffe2::TypeMeta meta) const { return moved(device).toType(meta.type); }
  Tensor var(int axis) const;
  Tensor std(int axis) const;
  Tensor operator-() const, operator~() const;
  Tensor operator[](int64_t index) const, operator[](const Tensor& index) const;
  Tensor index(::std::initializer_list<indexing::TensorIndex> indices) const;
  Tensor index_put_(::std::initializer_list<indexing::TensorIndex> indices, const Tensor& values);
  Tensor index_put_(::std::initializer_list<indexing::TensorIndex> indices, const Scalar& value);

  void* data_ptr() const { return address(nullopt); }
  void* mutable_data_ptr() const { return data_ptr(); }
  const void* const_data_ptr() const { return data_ptr(); }
  template <class T>
  T* data_ptr() const {
    return static_cast<T*>(address(CppTypeToScalarType<::std::remove_const_t<T>>::value));
  }
  template <class T>
  T* mutable_data_ptr() const {
    return data_ptr<T>();
  }
  template <class T>
  const T* const_data_ptr() const {
    return data_ptr<T>();
  }
  template <class T>
  T* data() const {
    return data_ptr<T>();
  }
  template <class T>
  T item() const {
    return hm::op<Scalar>("item", *this).to<T>();
  }

  template <class T, size_t N>
  TensorAccessor<T, N> accessor() const& {
    return {data_ptr<T>(), sizes_of_rank(N), strides().data()};
  }
#define HM_PACKED(name, Default)                                                 \
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, \
            class Index = Default>                                               \
  GenericPackedTensorAccessor<T, N, Traits, Index> name() const& {               \
    return {data_ptr<T>(), sizes_of_rank(N), strides().data()};                  \
  }
  HM_PACKED(packed_accessor32, int32_t)
  HM_PACKED(packed_accessor64, int64_t)
  HM_PACKED(packed_accessor, int64_t)
  HM_PACKED(generic_packed_accessor, int64_t)

#define HM_UPDATE(symbol)                       \
  Tensor& operator symbol(const Tensor& other); \
  Tensor& operator symbol(const Scalar& other);
  HM_UPDATE(+=)
  HM_UPDATE(-=) HM_UPDATE(*=) HM_UPDATE(/=)

#if __has_include(<hm_methods.h>)
#include <hm_methods.h>
#endif

      hm::Handle handle;

 private:
  void* address(optional<ScalarType> expected) const;
  const int64_t* sizes_of_rank(size_t rank) const;
  Tensor moved(Device device) const;
};

// The symbol, the operator, and the one to call with the operands swapped, if there is one.
#define HM_TENSOR_OPERATORS(_)                                                                   \
  _(+, "add", "add")                                                                             \
  _(*, "mul", "mul") _(-, "sub", nullptr) _(/, "div", nullptr) _(%, "remainder", nullptr)        \
      _(&, "bitwise_and", "bitwise_and") _(|, "bitwise_or", "bitwise_or")                        \
          _(^, "bitwise_xor", "bitwise_xor") _(<, "lt", "gt") _(<=, "le", "ge") _(>, "gt", "lt") \
              _(>=, "ge", "le") _(==, "eq", "eq") _(!=, "ne", "ne")
#define HM_DECLARE(symbol, name, swapped)               \
  Tensor operator symbol(const Tensor&, const Tensor&); \
  Tensor operator symbol(const Tensor&, const Scalar&); \
  Tensor operator symbol(const Scalar&, const Tensor&);
HM_TENSOR_OPERATORS(HM_DECLARE)
HM_PRINTABLE(Tensor)

inline int64_t numel(const Tensor& x) { return x.numel(); }
inline int64_t size(const Tensor& x, int64_t axis) { return x.size(axis); }
inline bool is_floating_point(const Tensor& x) { return x.is_floating_point(); }
inline optional<Device> device_of(const Tensor& x) { return x.device(); }
inline Tensor var(const Tensor& x, int axis) { return x.var(axis); }
inline Tensor std(const Tensor& x, int axis) { return x.std(axis); }
::std::tuple<Tensor, Tensor> var_mean(const Tensor& x, int axis),
    std_mean(const Tensor& x, int axis);
Tensor from_blob(const void* data, IntArrayRef sizes, const TensorOptions& options = {});
Tensor from_blob(const void* data, IntArrayRef sizes, IntArrayRef strides,
                 const TensorOptions& options = {});

namespace indexing {

constexpr nullopt_t None = nullopt;
constexpr struct EllipsisIndexType {
} Ellipsis;
struct Slice {
  Slice(optional<int64_t> start = {}, optional<int64_t> stop = {}, optional<int64_t> step = {})
      : start(start), stop(stop), step(step) {}
  optional<int64_t> start, stop, step;
};
struct TensorIndex {
  TensorIndex(nullopt_t) : kind(hm::Value::kNone) {}
  TensorIndex(EllipsisIndexType) : kind(hm::Value::kEllipsis) {}
  TensorIndex(const char* dots) : kind(hm::Value::kEllipsis) {}
  template <class T, class = ::std::enable_if_t<::std::is_integral_v<T>>>
  TensorIndex(T i)
      : kind(::std::is_same_v<T, bool> ? hm::Value::kBool : hm::Value::kInt), number(i) {}
  TensorIndex(Slice slice) : kind(hm::Value::kSlice), slice(slice) {}
  TensorIndex(Tensor tensor) : kind(hm::Value::kTensor), tensor(tensor) {}
  hm::Value::Kind kind;
  int64_t number = 0;
  Slice slice;
  Tensor tensor;
};

}  // namespace indexing

// They make torch compute no gradients for as long as they live.
struct AutoGradMode {
  AutoGradMode(bool enabled);
  ~AutoGradMode();
  bool before;
};
struct NoGradGuard : AutoGradMode {
  NoGradGuard() : AutoGradMode(false) {}
};

#if __has_include(<hm_functions.h>)
#include <hm_functions.h>
#endif

}  // namespace at

namespace c10 {

// There is one GPU, and so nothing to guard.
struct DeviceGuard {
  explicit DeviceGuard(Device) {}
};
struct OptionalDeviceGuard {
  explicit OptionalDeviceGuard(optional<Device> = {}) {}
};

}  // namespace c10

namespace torch {

using namespace at;
using Dtype = ScalarType;
constexpr auto kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong;
constexpr auto kU8 = kByte, kI8 = kChar, kI16 = kShort, kI32 = kInt, kI64 = kLong;
constexpr auto kFloat16 = kHalf, kFloat32 = kFloat, kFloat64 = kDouble;
constexpr auto kF16 = kHalf, kF32 = kFloat, kF64 = kDouble;

template <class T>
Tensor tensor(const T& numbers, const TensorOptions& options = {}) {
  return hm::get<Tensor>(hm::ask("tensor", numbers, options.dtype_opt(), options.device_opt()));
}
inline Tensor tensor(::std::initializer_list<Scalar> numbers, const TensorOptions& options = {}) {
  return tensor(ArrayRef<Scalar>(numbers), options);
}

namespace cuda {
inline bool is_available() { return true; }
inline void synchronize(int64_t = -1) {}
}  // namespace cuda

}  // namespace torch
