// One thread's view of a model: it owns the arrays that differ between worlds, and shares the rest, such as meshes.
#pragma once

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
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
    blocks_.push_back({reinterpret_cast<char*>(m), sizeof *m});  // mj_setConst writes some of its scalars
#define X(type, name, rows, columns) \
  if (owned.count(#name)) m->name = duplicate(m->name, int64_t{m->rows} * (columns));
    MJMODEL_POINTERS
#undef X
    leave_out_meshes();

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
    if (!needs_constants_) return;
    // A world comes back at every step of its episode, and mj_setConst costs as much as several timesteps.
    key_.clear();
    for (const Array& leaf : leaves)
      std::visit([&](auto* data) { key_.append(reinterpret_cast<char*>(data), leaf.size * sizeof *data); }, leaf.data);
    if (const auto found = known_.find(key_); found != known_.end()) return restore(found->second);
    mj_resetData(&model_, scratch);
    mj_setConst(&model_, scratch);
    if (is_worth_remembering()) remember();
  }

  std::vector<Array> leaves;

 private:
  static constexpr size_t kMostKnownBytes = 32 << 20;
  static constexpr size_t kFewestKnown = 128;  // worlds

  struct Block {
    char* data;
    size_t size;
  };

  // The meshes' bounding volumes lie in the middle of bvh_aabb. They are nearly all of it, and never change.
  void leave_out_meshes() {
    int64_t first = model_.nbvh, end = 0;
    for (int mesh = 0; mesh < model_.nmesh; ++mesh) {
      if (model_.mesh_bvhadr[mesh] < 0) continue;
      first = std::min<int64_t>(first, model_.mesh_bvhadr[mesh]);
      end = std::max<int64_t>(end, model_.mesh_bvhadr[mesh] + model_.mesh_bvhnum[mesh]);
    }
    char* const all = reinterpret_cast<char*>(model_.bvh_aabb);
    const auto block = std::find_if(blocks_.begin(), blocks_.end(), [&](const Block& b) { return b.data == all; });
    if (block == blocks_.end() || first >= end) return;
    constexpr size_t kVolume = 6 * sizeof(mjtNum);
    block->size = first * kVolume;
    blocks_.push_back({all + end * kVolume, (model_.nbvh - end) * kVolume});
  }

  void remember() {
    std::string bytes;
    for (const Block& block : blocks_) bytes.append(block.data, block.size);
    if (known_.size() * (key_.size() + bytes.size()) > kMostKnownBytes) known_.clear();
    known_.emplace(key_, std::move(bytes));
  }

  bool is_worth_remembering() const {
    size_t size = key_.size();
    for (const Block& block : blocks_) size += block.size;
    return size < kMostKnownBytes / kFewestKnown;
  }

  void restore(const std::string& bytes) {
    size_t done = 0;
    for (const Block& block : blocks_) done += bytes.copy(block.data, block.size, done);
  }

  template <typename T>
  T* duplicate(const T* original, int64_t size) {
    std::shared_ptr<T[]> own(new T[size]);
    std::copy_n(original, size, own.get());
    storage_.push_back(own);
    blocks_.push_back({reinterpret_cast<char*>(own.get()), size * sizeof(T)});
    return own.get();
  }

  mjModel model_;
  bool needs_constants_ = false;
  std::vector<std::shared_ptr<void>> storage_;
  std::vector<Block> blocks_;  // all that is its own
  std::unordered_map<std::string, std::string> known_;  // the bytes of all blocks, by those of the leaves
  std::string key_;
  std::vector<std::pair<Array, Array>> rewritten_;  // what mj_setConst both reads and writes: the original, and ours
};

}  // namespace mjxsim
