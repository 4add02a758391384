// The rest of types.h and tensor.h, which need not be compiled with every extension.
#pragma once

using hm::ask, hm::get, hm::op;

namespace hm {

// A device is one word: -1 for the host, and else twice its index, plus one if it names one.
void As<c10::Device>::put(c10::Device device) {
  put_word(Value::kDevice, device.is_cpu() ? -1 : device.has_index() ? 2 * device.index() + 1 : 0);
}
c10::Device As<c10::Device>::get(const Value& value) {
  const int64_t word = value.expect(Value::kDevice, "a device").number;
  return word < 0 ? c10::kCPU : c10::Device(c10::kCUDA, word % 2 ? word / 2 : -1);
}

void As<c10::Scalar>::put(const c10::Scalar& x) {
  x.isFloatingPoint() ? put_real(x.real) : put_word(x.kind, x.whole);
}
c10::Scalar As<c10::Scalar>::get(const Value& value) {
  if (value.kind == Value::kBool) return bool(value.number);
  return value.kind == Value::kInt ? c10::Scalar(value.number) : c10::Scalar(get_real(value));
}

void As<at::Tensor>::put(const at::Tensor& x) {
  x.defined() ? put_word(Value::kTensor, x.handle.state->number) : hm::put(nullptr);
}
at::Tensor As<at::Tensor>::get(const Value& value) {
  at::Tensor x;
  x.handle = value.expect(Value::kTensor, "a tensor").tensor;
  return x;
}

template <>
struct As<at::indexing::TensorIndex> {
  static void put(const at::indexing::TensorIndex& index) {
    if (index.kind == Value::kTensor) return hm::put(index.tensor);
    put_word(index.kind, index.kind == Value::kSlice ? 3 : index.number);
    if (index.kind == Value::kSlice)
      hm::put(index.slice.start), hm::put(index.slice.stop), hm::put(index.slice.step);
  }
};

}  // namespace hm

namespace c10 {

Error::Error(std::string message, int64_t raised) : message(message), raised_in_python(raised) {}
Error::~Error() = default;
const char* Error::what() const noexcept { return message.c_str(); }

#define NAME_OF(T, name, number) type == k##name ? #name:
const char* toString(ScalarType type) { return HM_DTYPES(NAME_OF) "another type"; }
size_t elementSize(ScalarType type) { return ask("ask", type, "itemsize").number; }

Device::Device(const std::string& name) : Device(get<Device>(ask("device", name))) {}
std::string Device::str() const { return c10::str(*this); }

#define WITH(member, value)      \
  TensorOptions changed = *this; \
  changed.member = value;        \
  return changed;
TensorOptions TensorOptions::dtype(optional<ScalarType> type) const {
    WITH(dtype_, type)} TensorOptions TensorOptions::device(Device device) const {
    WITH(device_,
         device)} TensorOptions TensorOptions::memory_format(optional<MemoryFormat> format) const {
    WITH(format_, format)} caffe2::TypeMeta TensorOptions::dtype() const {
  return {dtype_.value_or(kFloat)};
}
Device TensorOptions::device() const { return device_.value_or(kCPU); }

TensorOptions TensorOptions::requires_grad(bool wanted) const {
  if (wanted) ask("unsupported", "requires_grad in C++");
  return *this;
}
TensorOptions TensorOptions::pinned_memory(bool wanted) const {
  if (wanted) ask("unsupported", "pinned memory");
  return *this;
}

}  // namespace c10

namespace at {

using Indices = ::std::initializer_list<indexing::TensorIndex>;

// Refresh a list without moving it, since an earlier sizes() may still point into it.
static IntArrayRef refreshed(::std::vector<int64_t>& list, const hm::Value& now) {
  list.resize(now.size());
  for (size_t i = 0; i < now.size(); ++i) list[i] = now[i].number;
  return list;
}

// An undefined tensor has one axis, of length zero.
static const int64_t kNoElements = 0;
int64_t Tensor::dim() const { return sizes().size(); }
int64_t Tensor::numel() const { return defined() ? ask("ask", *this, "numel").number : 0; }
IntArrayRef Tensor::sizes() const {
  return defined() ? refreshed(handle.state->sizes, ask("ask", *this, "size")) : kNoElements;
}
IntArrayRef Tensor::strides() const {
  const hm::Value now = ask("ask", *this, "stride");
  return refreshed(handle.state->strides, now);
}
int64_t Tensor::size(int64_t axis) const {
  return defined() ? ask("ask", *this, "size", axis).number : 0;
}
int64_t Tensor::stride(int64_t axis) const { return ask("ask", *this, "stride", axis).number; }
int64_t Tensor::storage_offset() const { return ask("ask", *this, "storage_offset").number; }
int64_t Tensor::get_device() const { return device().index(); }
ScalarType Tensor::scalar_type() const { return get<ScalarType>(ask("ask", *this, "dtype")); }
Device Tensor::device() const { return get<Device>(ask("device", *this)); }
bool Tensor::requires_grad() const { return ask("ask", *this, "requires_grad").number; }
bool Tensor::is_same(const Tensor& other) const { return ask("is_same", *this, other).number; }
bool Tensor::is_contiguous(MemoryFormat format) const {
  return !defined() || ask("is_contiguous", *this, format).number;
}

const int64_t* Tensor::sizes_of_rank(size_t rank) const {
  TORCH_CHECK(dim() == rank, "TensorAccessor expected ", rank, " dims but tensor has ", dim())
  return sizes().data();
}

void* Tensor::address(optional<ScalarType> expected) const {
  TORCH_CHECK(!expected || scalar_type() == *expected, "expected scalar type ", toString(*expected),
              " but found ", toString(scalar_type()))
  return reinterpret_cast<void*>(ask("address", *this).number);
}

Tensor Tensor::contiguous(MemoryFormat format) const {
  return is_contiguous(format) ? *this : op<Tensor>("contiguous", *this, format);
}
Tensor Tensor::moved(Device device) const {
  return op<Tensor>("to.device", *this, device, scalar_type());
}
Tensor Tensor::cpu() const { return moved(kCPU); }
Tensor Tensor::cuda() const { return moved(kCUDA); }
Tensor Tensor::toType(ScalarType type) const { return op<Tensor>("to.dtype", *this, type); }
Tensor Tensor::var(int axis) const { return op<Tensor>("var.dim", *this, ::std::array{axis}); }
Tensor Tensor::std(int axis) const { return op<Tensor>("std.dim", *this, ::std::array{axis}); }
::std::tuple<Tensor, Tensor> var_mean(const Tensor& x, int axis) {
  return op<::std::tuple<Tensor, Tensor>>("var_mean.dim", x, ::std::array{axis});
}
::std::tuple<Tensor, Tensor> std_mean(const Tensor& x, int axis) {
  return op<::std::tuple<Tensor, Tensor>>("std_mean.dim", x, ::std::array{axis});
}
Tensor Tensor::operator=(const Tensor& other) && { return op<Tensor>("copy_", *this, other); }
Tensor Tensor::operator=(const Scalar& value) && {
  return op<Tensor>("fill_.Scalar", *this, value);
}
Tensor Tensor::operator-() const { return op<Tensor>("neg", *this); }
Tensor Tensor::operator~() const { return op<Tensor>("bitwise_not", *this); }
Tensor Tensor::operator[](int64_t index) const { return op<Tensor>("select.int", *this, 0, index); }
Tensor Tensor::operator[](const Tensor& index) const { return (*this)[index.item<int64_t>()]; }

Tensor Tensor::index(Indices indices) const {
  return get<Tensor>(ask("index", *this, ArrayRef(indices)));
}
Tensor Tensor::index_put_(Indices indices, const Tensor& values) {
  return ask("index", *this, ArrayRef(indices), values), *this;
}
Tensor Tensor::index_put_(Indices indices, const Scalar& value) {
  return ask("index", *this, ArrayRef(indices), value), *this;
}

#define UPDATE(symbol, name)                          \
  Tensor& Tensor::operator symbol(const Tensor& x) {  \
    return op<void>(name ".Tensor", *this, x), *this; \
  }                                                   \
  Tensor& Tensor::operator symbol(const Scalar& x) {  \
    return op<void>(name ".Scalar", *this, x), *this; \
  }
UPDATE(+=, "add_")
UPDATE(-=, "sub_")
UPDATE(*=, "mul_")
UPDATE(/=, "div_")

// With no operator for the other order, torch fills a tensor like `y` with `x`, and updates that.
static Tensor reversed(const ::std::string& name, const char* swapped, const Scalar& x,
                       const Tensor& y) {
  if (swapped) return op<Tensor>((swapped + ::std::string(".Scalar")).c_str(), y, x);
  const Tensor filled = op<Tensor>("fill_.Scalar", op<Tensor>("empty_like", y), x);
  return op<Tensor>((name + "_.Tensor").c_str(), filled, y);
}
#define DEFINE(symbol, name, swapped)                        \
  Tensor operator symbol(const Tensor& x, const Tensor& y) { \
    return op<Tensor>(name ".Tensor", x, y);                 \
  }                                                          \
  Tensor operator symbol(const Tensor& x, const Scalar& y) { \
    return op<Tensor>(name ".Scalar", x, y);                 \
  }                                                          \
  Tensor operator symbol(const Scalar& x, const Tensor& y) { return reversed(name, swapped, x, y); }
HM_TENSOR_OPERATORS(DEFINE)

Tensor from_blob(const void* data, IntArrayRef sizes, IntArrayRef strides,
                 const TensorOptions& options) {
  return get<Tensor>(
      ask("from_blob", intptr_t(data), sizes, strides, options.dtype(), options.device()));
}
Tensor from_blob(const void* data, IntArrayRef sizes, const TensorOptions& options) {
  return from_blob(data, sizes, {}, options);
}

AutoGradMode::AutoGradMode(bool enabled) : before(ask("grad_mode", enabled).number) {}
AutoGradMode::~AutoGradMode() { ask("grad_mode", before); }

}  // namespace at
