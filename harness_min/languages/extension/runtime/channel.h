// Messages to and from Python, over a socket. Each value is a kind, a word, and what the word
// counts.
#pragma once

namespace hm {

constexpr int kAskedTooEarly = 4;  // an exit status that host.py knows

static FILE *incoming, *outgoing;
static std::vector<int64_t>
    released;  // tensors that host code has let go of since the last message

Handle::Handle(int64_t number) : state(new State{number, 1}) {}
Handle::Handle(const Handle& other) : state(other.state) {
  if (state) ++state->holders;
}
Handle& Handle::operator=(const Handle& other) {
  Handle held(other);
  std::swap(state, held.state);
  return *this;
}
Handle::~Handle() {
  if (!state || --state->holders) return;
  released.push_back(state->number);
  delete state;
}

Value::Value() = default;
Value::Value(const Value&) = default;
Value& Value::operator=(const Value&) = default;
Value::~Value() = default;
size_t Value::size() const { return items.size(); }
const Value& Value::operator[](size_t i) const { return items[i]; }

// An argument is not of its parameter's type.
struct Mismatch {
  const char* wanted;
};
void mismatch(const char* wanted) { throw Mismatch{wanted}; }
const Value& Value::expect(Kind wanted, const char* name) const {
  if (kind != wanted) mismatch(name);
  return *this;
}

// As with pybind11, a tensor of one element will do for a number.
static Value number_in(const Value& value) {
  return value.kind == Value::kTensor ? ask("operator", "item", get<at::Tensor>(value)) : value;
}

int64_t get_integer(const Value& value, int64_t lowest, uint64_t highest) {
  if (value.kind == Value::kTensor) return get<c10::Scalar>(number_in(value)).toLong();
  const int64_t n =
      value.kind == Value::kBool ? value.number : value.expect(Value::kInt, "an int").number;
  if (n < lowest || (n > 0 && uint64_t(n) > highest)) mismatch("an int in its parameter's range");
  return n;
}

double get_real(const Value& value) {
  const Value x = number_in(value);
  const bool is_whole = x.kind == Value::kInt || x.kind == Value::kBool;
  return is_whole ? x.number : x.expect(Value::kReal, "a float").real;
}

bool get_bool(const Value& value) { return value.kind != Value::kNone && get_real(value); }

void put_word(Value::Kind kind, int64_t word) {
  fputc(kind, outgoing);
  fwrite(&word, sizeof word, 1, outgoing);
}

void put_real(double x) { put_word(Value::kReal, bits_as<int64_t>(x)); }

void put_bytes(Value::Kind kind, const void* bytes, size_t size) {
  put_word(kind, size);
  fwrite(bytes, 1, size, outgoing);
}

void put_value(const Value& value) {
  if (value.kind == Value::kText) return put(value.text);
  put_word(value.kind == Value::kList ? Value::kTuple : value.kind, value.number);
  for (const Value& item : value.items) put_value(item);
}

void begin(const char* verb, int count) {
  if (hm_in_kernel())
    hm_stop("not_compilable", "a kernel calls torch or CUDA's runtime, which only host code can");
  if (!outgoing) _exit(kAskedTooEarly);
  put_word(Value::kList, count + 2);
  put(verb);
  put(released);
  released.clear();
}

static void read_exactly(void* to, size_t size) {
  if (fread(to, 1, size, incoming) != size) _exit(0);  // Python has gone
}

static Value read_value() {
  Value value;
  read_exactly(&value.kind, 1);
  read_exactly(&value.number, sizeof value.number);
  value.real = bits_as<double>(value.number);
  if (value.kind == Value::kText || value.kind == Value::kBytes) {
    value.text.resize(value.number);
    read_exactly(value.text.data(), value.number);
  } else if (value.kind == Value::kList) {
    for (int64_t i = 0; i < value.number; ++i) value.items.push_back(read_value());
  } else if (value.kind == Value::kTensor) {
    value.tensor = Handle(value.number);
  }
  return value;
}

// Send the message, and wait for Python's next. Meanwhile it may use this process's memory.
static Value exchange() {
  for (;;) {
    fflush(stdout);
    fflush(outgoing);
    const Value message = read_value();
    const std::string& verb = message[0].text;
    if (verb == "read") {
      const std::string copy(reinterpret_cast<char*>(message[1].number), message[2].number);
      put(Bytes{copy.data(), copy.size()});
    } else if (verb == "write") {
      memcpy(reinterpret_cast<void*>(message[1].number), message[2].text.data(),
             message[2].text.size());
    } else if (verb == "allocate") {
      put(intptr_t(operator new(message[1].number)));
    } else if (verb == "free") {
      operator delete(reinterpret_cast<void*>(message[1].number));
    } else {
      return message;
    }
  }
}

Value reply() {
  const Value message = exchange();
  if (message[0].text == "error") throw c10::Error(message[1].text, message[2].number);
  return message[1];
}

}  // namespace hm
