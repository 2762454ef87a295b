// The arrays of mjModel and mjData by name, and copying between them and XLA's buffers.
#pragma once

#include <mujoco/mjxmacro.h>
#include <mujoco/mujoco.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <variant>

namespace mjxsim {

// An array of any element type that MuJoCo or JAX uses.
struct Array {
  std::variant<double*, float*, int64_t*, int32_t*, uint8_t*, char*, bool*, uintptr_t*> data;
  int64_t size;
};

using Fields = std::map<std::string, Array>;

// Converts every element. The two must be of one size.
inline void copy(const Array& from, const Array& to) {
  std::visit([&](auto* source, auto* target) { std::copy_n(source, to.size, target); }, from.data, to.data);
}

inline double element(const Array& array, int64_t index) {
  return std::visit([&](auto* data) { return static_cast<double>(data[index]); }, array.data);
}

inline Array slice(const Array& array, int64_t start, int64_t size) {
  return std::visit([&](auto* data) { return Array{data + start, size}; }, array.data);
}

inline void fill(const Array& array, int value) {
  std::visit([&](auto* data) { std::fill_n(data, array.size, value); }, array.data);
}

#undef MJ_M
#define MJ_M(size) m->size

// Those of `opt` and `stat` go by dotted path, as in "opt.gravity".
inline Fields model_fields(mjModel* m) {
  Fields fields;
#define X(type, name, rows, columns) fields[#name] = {m->name, int64_t{m->rows} * (columns)};
  MJMODEL_POINTERS
#undef X
#define X(type, name, size) fields["opt." #name] = {&m->opt.name, size};
#define XVEC(type, name, size) fields["opt." #name] = {m->opt.name, size};
  MJOPTION_FIELDS
#undef X
#undef XVEC
#define X(name, size) fields["stat." #name] = {&m->stat.name, size};
#define XVEC(name, size) fields["stat." #name] = {m->stat.name, size};
  MJSTATISTIC_FIELDS
#undef X
#undef XVEC
  return fields;
}

inline Fields data_fields(const mjModel* m, mjData* d) {
  Fields fields{{"time", {&d->time, 1}}};
#define X(type, name, rows, columns) fields[#name] = {d->name, int64_t{m->rows} * (columns)};
  MJDATA_POINTERS
#undef X
  return fields;
}

}  // namespace mjxsim
