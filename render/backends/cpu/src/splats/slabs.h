// The splat stages in turn, over slabs of depth, so that clusters behind what is already opaque are never read.
#pragma once

#include "blend.h"

namespace mjxsim {

class SplatPass {
 public:
  // Blends into the pixels of `canvas` that have not ended. No pixel's value depends on the others.
  // What it paints is added to `log`, if there is one.
  STAGE void run(const Cloud& cloud, const View& view, const Settings& settings, Canvas& canvas,
                 StrokeLog* log = nullptr) {
    const Grid& grid = canvas.grid;
    projected_.ellipses.size = projected_.splats.size = waiting_.size = 0;
    choose_clusters(cloud, view, grid, settings.dilation, candidates_);
    Buffer<Key>& order = candidates_.order;
    if (order.size == 0) return canvas.finish();
    sort(order, spare_, [](uint32_t index) { return index; });
    // w_high becomes a bound for each cluster and all after it.
    for (size_t i = order.size - 1; i > 0; --i)
      candidate(i - 1).w_high = std::max(candidate(i - 1).w_high, candidate(i).w_high);

    canvas.open_blocks();
    Projector projector(cloud, view, candidates_.sites.data(), grid, settings);
    const size_t slab = std::max<size_t>(order.size / kSlabs + 1, 16);
    for (size_t first = 0; first < order.size; first += slab) {
      if (first > 0) park(canvas, candidate(first).w_high);
      if (canvas.open.none()) break;
      const size_t last = std::min(first + slab, order.size);
      showing_.clear();
      for (size_t i = first; i < last; ++i)
        if (canvas.open.touches(candidate(i).rect)) showing_.push_back(candidate(i));
      for (size_t i = 0; i < showing_.size(); ++i) {
        prefetch(cloud, showing_[std::min(i + 2, showing_.size() - 1)]);
        projector.project(showing_[i], canvas.open, projected_, waiting_);
      }
      take_nearer_than(last < order.size ? order[last].depth : ~0u);
      sort(ready_, spare_, [&](uint32_t index) { return cloud.rank[projected_.splats[index]]; });
      blend(projected_, ready_, settings, canvas, log);
    }
    canvas.finish();
  }

  const Projected& projected() const { return projected_; }

 private:
  static constexpr int kSlabs = 12;

  Candidate& candidate(size_t i) { return candidates_.list[candidates_.order[i].index]; }

  // Sets aside the pixels whose triangle is nearer than every splat to come, so that their blocks can close.
  STAGE void park(Canvas& canvas, float w_high) {
    w_high = std::max(w_high, waiting_w_high_);
    const Grid& grid = canvas.grid;
    canvas.open.each([&](int column, int row) {
      for (int half = 0; half < kWidesInBlock; ++half) canvas.park(grid.first_wide(column, row) + half, w_high);
      if (!canvas.is_open(column, row)) canvas.open.set(column, row, false);
    });
  }

  // Moves to `ready_` the splats that nothing in a later cluster can precede.
  STAGE void take_nearer_than(uint32_t depth) {
    ready_.size = 0;
    Key *ready = ready_.end(waiting_.size + 1), *waiting = waiting_.room.data();
    for (size_t i = 0; i < waiting_.size; ++i) {
      const Key key = waiting_[i];
      *ready = *waiting = key;
      ready += key.depth < depth;
      waiting += key.depth >= depth;
    }
    ready_.size = ready - ready_.room.data();
    waiting_.size = waiting - waiting_.room.data();
    float w_high = 0;
    for (size_t i = 0; i < waiting_.size; ++i) w_high = std::max(w_high, projected_.ellipses[waiting_[i].index].w_high);
    waiting_w_high_ = w_high;
  }

  Candidates candidates_;
  std::vector<Candidate> showing_;
  Projected projected_;
  Buffer<Key> waiting_, ready_, spare_;
  float waiting_w_high_ = 0;
};

}  // namespace mjxsim
