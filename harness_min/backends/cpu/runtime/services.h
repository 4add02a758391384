// The rest of abi.h.
#pragma once

[[noreturn]] static void stop_with_text(const char* kind, const char* text, Address pc) {
  if (hosting) hm_host->stop(kind, text, place_of(pc));
  abandon_if_misled();
  printf("{\"text\":0,\"bytes\":%zu}\n%s", strlen(text), text);
  stop(kind, pc, "\"size\":0");
}

static void* allocate(size_t size, Address pc) {
  if (current) stop_with_text("unsupported", "operator new", pc);
  void* memory = malloc(size ? size : 1);
  if (!memory) stop_with_text("memory", "", pc);
  return memory;
}
void* operator new(size_t size) { return allocate(size, CALLER); }
void* operator new[](size_t size) { return allocate(size, CALLER); }

extern "C" {

// C++ leaves these undefined, and a CPU's answer differs from a GPU's. Host code gets the CPU's.
void __ubsan_handle_divrem_overflow() {
  if (!current) return;
  stop_with_text("unsupported", "an integer division by zero", CALLER);
}
void __ubsan_handle_shift_out_of_bounds() {
  if (!current) return;
  stop_with_text("unsupported", "a shift by a negative count or by the type's whole width", CALLER);
}
void __ubsan_handle_float_cast_overflow() {
  if (!current) return;
  stop_with_text("unsupported", "a cast of a float that does not fit the integer", CALLER);
}

Index hm_thread, hm_block, hm_block_size, hm_grid_size;
u32 hm_lane;
const Host* hm_host;

bool hm_in_kernel() { return current; }
int hm_last_place() { return place_of(last_pc); }

int hm_variable_at(const void* address, long long* offset) {
  const Region* region = region_near(Address(address));
  if (!region || region->space == kShared) return -1;
  *offset = static_cast<const char*>(address) - region->start;
  return region - regions;
}

void* hm_variable(Space space, const char* name, Shape shape, const volatile void* initial) {
  Region* region = add_region(space, name, shape.size);
  region->shape = shape;
  if (initial) memcpy(region->start, const_cast<const void*>(initial), shape.size);
  return region->start;
}

void* hm_dynamic_shared() { return dynamic_shared()->start; }

int hm_space_of(const volatile void* pointer) {
  const Region* region = region_near(Address(pointer));
  return region ? region->space : -1;
}

void hm_launch_bounds(int limit, int, int) {
  if (thread_count > u32(limit)) stop("launch_bounds", CALLER, "\"size\":%d", limit);
}

void hm_returning() {
  if (current) current->returned = true;
}

void hm_stop(const char* kind, const char* text) { stop_with_text(kind, text, CALLER); }

int hm_barrier(int predicate) {
  current->value = predicate != 0;
  current->returned = false;
  suspend(kAtBarrier, CALLER);
  return int(current->result);
}

u64 hm_collective(Collective op, u32 mask, u64 value, u32 source_lane) {
  if (!(mask >> hm_lane & 1)) stop("mask", CALLER, "\"mask\":%u", mask);
  current->op = op;
  current->mask = mask;
  current->value = value;
  current->source_lane = source_lane;
  suspend(kAtCollective, CALLER);
  return current->result;
}

void hm_fence(bool whole_device) {
  block_fence_time = ++now;
  if (whole_device) device_fence_time[block_number] = now;
}

int hm_printf(const char* format, ...) {
  static long long room = 1 << 20;  // a GPU's buffer is finite too
  if (room <= 0) return 0;
  va_list values;
  va_start(values, format);
  int length = vfprintf(hosting ? stdout : stderr, format, values);
  va_end(values);
  if ((room -= length) <= 0) fputs("\n[printf stops after 1 MiB]\n", stderr);
  return length;
}

long long hm_clock() {
  static long long ticks;
  return ticks += 100;
}

unsigned short hm_narrow(double value, int fraction_bits, char rounding) {
  const int bias = (1 << (14 - fraction_bits)) - 1, infinity = (2 * bias + 1) << fraction_bits;
  if (__builtin_isnan(value)) return 0x7FFF;
  const int sign = __builtin_signbit(value) ? 0x8000 : 0;
  if (__builtin_isinf(value) || value == 0) return sign | (value == 0 ? 0 : infinity);
  const bool away = rounding == (sign ? 'd' : 'u');
  const int exponent = __builtin_ilogb(value) > 1 - bias ? __builtin_ilogb(value) : 1 - bias;
  const double steps = __builtin_ldexp(__builtin_fabs(value), fraction_bits - exponent);
  const int whole = int(rounding == 'n' ? __builtin_rint(steps)
                        : away          ? __builtin_ceil(steps)
                                        : __builtin_floor(steps));
  const int bits = ((exponent + bias - 1) << fraction_bits) + whole;  // a carry bumps the exponent
  return sign | (bits < infinity ? bits : rounding == 'n' || away ? infinity : infinity - 1);
}

float hm_widen(unsigned short bits, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1, one = 1 << fraction_bits;
  const int exponent = (bits & 0x7FFF) >> fraction_bits, fraction = bits & (one - 1);
  float size = exponent == 2 * bias + 1 ? (fraction ? __builtin_nanf("") : __builtin_inff())
               : exponent ? __builtin_ldexpf(one + fraction, exponent - bias - fraction_bits)
                          : __builtin_ldexpf(fraction, 1 - bias - fraction_bits);
  return bits & 0x8000 ? -size : size;
}
}
