// PYBIND11_MODULE and TORCH_LIBRARY, as far as they export functions.
#pragma once

#include "tensor.h"

namespace hm {

// Reads the arguments, calls the function, and writes the message with its result.
struct Callable {
  virtual void call(const Value& arguments) = 0;
};

template <class Function, class Result, class... Parameters>
struct Bound final : Callable {
  explicit Bound(Function function) : function(function) {}
  void call(const Value& arguments) override {
    if (arguments.size() != sizeof...(Parameters)) mismatch("another number of arguments");
    call(arguments, std::index_sequence_for<Parameters...>());
  }
  template <size_t... I>
  void call(const Value& arguments, std::index_sequence<I...>) {
    finish(get<Parameters>(arguments[I])...);
  }
  template <class... Read>
  void finish(Read... read) {
    if constexpr (std::is_void_v<Result>) {
      function(pass<Parameters>(read)...);
      begin("returned", 1), put(nullptr);
    } else {
      const auto& result = function(pass<Parameters>(read)...);
      begin("returned", 1), put(result);
    }
  }
  template <class Parameter, class T>
  static std::conditional_t<std::is_rvalue_reference_v<Parameter>, T&&, T&> pass(T& x) {
    return static_cast<std::conditional_t<std::is_rvalue_reference_v<Parameter>, T&&, T&>>(x);
  }
  Function function;
};

template <class R, class... P>
Callable* bound(R (*function)(P...)) {
  return new Bound<R (*)(P...), R, P...>(function);
}
template <class Lambda, class R, class... P>
Callable* bound_as(Lambda function, R (Lambda::*)(P...) const) {
  return new Bound<Lambda, R, P...>(function);
}
template <class Lambda, class = decltype(&Lambda::operator())>
Callable* bound(Lambda function) {
  return bound_as(function, &Lambda::operator());
}

int64_t numbered(Callable* callable);
// Has `define` run once the program has started. `module` is null for a TORCH_LIBRARY.
int at_start(void (*define)(), const char* module);

}  // namespace hm

namespace pybind11 {

// Any value that can travel: a tensor, a number, a str, None, or a list of those.
struct object {
  bool is_none() const { return value.kind == hm::Value::kNone; }
  template <class T>
  T cast() const {
    return hm::get<T>(value);
  }
  hm::Value value;
};
struct none : object {};
struct tuple : object {
  size_t size() const { return value.size(); }
  object operator[](size_t i) const { return {value.items.at(i)}; }
};
template <class... T>
tuple make_tuple(const T&... items) {
  return {{hm::ask("pack", items...)}};
}

template <class T>
struct arg_v {
  const char* name;
  T value;
};
struct arg {
  constexpr explicit arg(const char* name) : name(name) {}
  template <class T>
  arg_v<std::decay_t<const T>> operator=(const T& value) const {
    return {name, value};
  }
  arg none(bool = true) const { return *this; }
  const char* name;
};
struct gil_scoped_release {};
struct mod_gil_not_used {};
template <class...>
struct call_guard {};
namespace literals {
constexpr arg operator""_a(const char* name, size_t) { return arg(name); }
}  // namespace literals

class module_ {
 public:
  template <class Function, class... Extra>
  module_& def(const char* name, Function function, const Extra&... extra) {
    hm::ask("function", name, hm::numbered(hm::bound(function)));
    (describe(extra), ...);
    return *this;
  }
  const char*& doc() { return doc_; }

 private:
  static void describe(const char* docstring) {}
  static void describe(arg parameter) { hm::ask("parameter", parameter.name); }
  template <class T>
  static void describe(const arg_v<T>& parameter) {
    hm::ask("parameter", parameter.name, parameter.value);
  }
  template <class... Guards>
  static void describe(call_guard<Guards...>) {}
  const char* doc_;
};
using module = module_;

}  // namespace pybind11
namespace py = pybind11;

template <class T>
struct hm::As<T, std::enable_if_t<std::is_base_of_v<py::object, T>>> {
  static void put(const T& x) { put_value(x.value); }
  static T get(const Value& value) {
    if (value.kind == Value::kOther) ask("unsupported", "a Python object as an argument");
    return T{{std::is_same_v<T, py::tuple> ? value.expect(Value::kList, "a tuple") : value}};
  }
};

// Not static, so that a second module is the error that it is with pybind11.
#define HM_MODULE(name, variable)                                              \
  void hm_module(pybind11::module_&);                                          \
  static void hm_define_module() {                                             \
    pybind11::module_ defined;                                                 \
    hm_module(defined);                                                        \
  }                                                                            \
  static int hm_module_noted = hm::at_start(hm_define_module, HM_SPELL(name)); \
  void hm_module(pybind11::module_& variable)
#define HM_SPELL(name) #name
#define PYBIND11_MODULE(name, variable, ...) HM_MODULE(name, variable)

namespace torch {

template <class Function>
Function wrap_pybind_function(Function function) {
  return function;
}

class Library {
 public:
  Library(const char* space, const char* key) : space_(space), key_(key) {}
  Library& def(const char* schema) {
    hm::ask("schema", space_, schema);
    return *this;
  }
  template <class Function>
  Library& def(const char* schema, Function function) {
    return def(schema).impl(schema, function);
  }
  template <class Function>
  Library& impl(const char* name, Function function) {
    return implement(name, key_, function);
  }
  template <class Function>
  Library& impl(const char* name, DeviceType device, Function function) {
    return implement(name, device == kCUDA ? "CUDA" : "CPU", function);
  }

 private:
  template <class Function>
  Library& implement(const char* name, const char* key, Function function) {
    hm::ask("implementation", space_, name, key, hm::numbered(hm::bound(function)));
    return *this;
  }
  const char *space_, *key_;
};

}  // namespace torch

#define HM_LIBRARY_AS(function, space, key, variable)                     \
  static void function(torch::Library&);                                  \
  static void function##_define() {                                       \
    torch::Library defined(HM_SPELL(space), #key);                        \
    function(defined);                                                    \
  }                                                                       \
  static int function##_noted = hm::at_start(function##_define, nullptr); \
  static void function(torch::Library& variable)
#define HM_LIBRARY_AT(count, ...) HM_LIBRARY_AS(hm_library_##count, __VA_ARGS__)
#define HM_LIBRARY(count, ...) HM_LIBRARY_AT(count, __VA_ARGS__)
#define TORCH_LIBRARY_IMPL(space, key, variable) HM_LIBRARY(__COUNTER__, space, key, variable)
#define TORCH_LIBRARY(space, variable) TORCH_LIBRARY_IMPL(space, Any, variable)
#define TORCH_LIBRARY_FRAGMENT TORCH_LIBRARY
#define TORCH_FN(function) (function)
