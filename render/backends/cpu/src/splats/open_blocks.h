// Which blocks of pixels can still take a splat.
#pragma once

#include "../grid.h"

namespace mjxsim {

// One bit a block, kept eight times over so that any tile of 8x8 blocks, aligned or not, is a single load.
class OpenBlocks {
 public:
  void reset(const Grid& grid) {
    whole_ = {0, int16_t(grid.columns - 1), 0, int16_t(grid.rows - 1)};
    stride_ = grid.rows + 8;
    strips_.assign((grid.columns + 7) * stride_, 0);
  }

  INLINE void set(int column, int row, bool open) {
    for (int bit = 0; bit < 8; ++bit) {
      uint8_t& byte = strips_[(column + 7 - bit) * stride_ + row];
      byte = (byte & ~(1 << bit)) | open << bit;
    }
  }

  // Calls function(mask, left, top) for tiles that cover `r`. Bit 8 y + x is the open block (left + x, top + y).
  template <typename Function>
  INLINE void each_tile(Rect r, Function function) const {
    for (int top = r.top; top <= r.bottom; top += 8) {
      const uint64_t rows = 0x0101010101010101ull >> 8 * std::max(top + 7 - r.bottom, 0);
      for (int left = r.left; left <= r.right; left += 8) {
        uint64_t tile;
        std::memcpy(&tile, &strips_[(left + 7) * stride_ + top], sizeof tile);
        function(tile & rows * (0xFFu >> std::max(left + 7 - r.right, 0)), left, top);
      }
    }
  }

  bool touches(Rect rect) const {
    uint64_t found = 0;
    each_tile(rect, [&](uint64_t mask, int, int) { found |= mask; });
    return found;
  }
  bool none() const { return !touches(whole_); }

  template <typename Function>
  INLINE void each(Function function) const {
    each_tile(whole_, [&](uint64_t mask, int left, int top) {
      each_bit(mask, [&](int bit) { function(left + (bit & 7), top + (bit >> 3)); });
    });
  }

 private:
  Rect whole_;
  int stride_;
  std::vector<uint8_t> strips_;  // [column + 7][row]: this block and the seven to its right
};

}  // namespace mjxsim
