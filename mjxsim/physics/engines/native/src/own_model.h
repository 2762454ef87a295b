// One thread's view of a model: it owns the arrays that differ between worlds, and shares the rest, such as meshes.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "fields.h"

namespace mjxsim {

using Names = std::vector<std::string>;

// How mj_setConst uses an array, as MuJoCo's own table states it.
struct ConstantUse {
  bool input;    // changing the array calls for mj_setConst
  bool written;  // mj_setConst changes it
};

inline ConstantUse constant_use(std::initializer_list<int> by_stage) {
  int first = 0;
  int any = 0;
  for (int use : by_stage) {
    if (!first) first = use;
    any |= use;
  }
  return {(first & mjSC_IN) != 0, (any & mjSC_OUT) != 0};
}

inline std::map<std::string, ConstantUse> constant_uses() {
#define X(name, ...) {#name, constant_use({__VA_ARGS__})},
  return {MJSETCONST_ARRAYS};
#undef X
}

class OwnModel {
 public:
  OwnModel(mjModel* shared, const Names& leaf_names) : model_(*shared) {
    auto uses = constant_uses();
    std::set<std::string> owned(leaf_names.begin(), leaf_names.end());
    for (const std::string& name : leaf_names) needs_constants_ |= uses[name].input;
    for (const auto& [name, use] : uses) {
      if (needs_constants_ && use.written) owned.insert(name);
    }

    mjModel* m = &model_;
#define X(type, name, rows, columns) \
  if (owned.count(#name)) m->name = duplicate(m->name, int64_t{m->rows} * (columns));
    MJMODEL_POINTERS
#undef X

    const Fields originals = model_fields(shared);
    const Fields fields = model_fields(m);
    for (const std::string& name : leaf_names) leaves.push_back(fields.at(name));
    for (const std::string& name : owned) {
      if (uses[name].input && uses[name].written) rewritten_.push_back({originals.at(name), fields.at(name)});
    }
  }
  OwnModel(const OwnModel&) = delete;

  const mjModel* get() const { return &model_; }

  // Takes one world's values of the leaves. Nothing of the world before it is left.
  void load(const std::vector<Array>& values, mjData* scratch) {
    for (const auto& [original, own] : rewritten_) copy(original, own);
    for (size_t i = 0; i < leaves.size(); ++i) copy(values[i], leaves[i]);
    if (needs_constants_) {
      mj_resetData(&model_, scratch);
      mj_setConst(&model_, scratch);
    }
  }

  std::vector<Array> leaves;

 private:
  template <typename T>
  T* duplicate(const T* original, int64_t size) {
    std::shared_ptr<T[]> own(new T[size]);
    std::copy_n(original, size, own.get());
    storage_.push_back(own);
    return own.get();
  }

  mjModel model_;
  bool needs_constants_ = false;
  std::vector<std::shared_ptr<void>> storage_;
  std::vector<std::pair<Array, Array>> rewritten_;  // what mj_setConst both reads and writes: the original, and ours
};

}  // namespace mjxsim
