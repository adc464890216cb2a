// Fetching memory from inside a product's loop, for later work that would otherwise stall on it.
#pragma once

#include <algorithm>

#include "simd.h"

namespace demitasse {

// Addresses are numbers here, not pointers, since they may run past the end of their array.
inline void fetch(const float* from, Index floats_ahead) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(from) + 4 * floats_ahead), 0, 2);
}

// Walks memory evenly and without a branch. Many steps name a line that is already on its way.
struct Walk {
  std::uintptr_t next = 0;
  Index bytes = 0;
  Walk() = default;
  Walk(const void* start, Index bytes_a_step) : next(reinterpret_cast<std::uintptr_t>(start)), bytes(bytes_a_step) {}
  void step() {
    __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);
    next += bytes;
  }
};

// Ranges to fetch, in order, spread over a known number of steps.
class Ahead {
 public:
  void add(const float* start, Index floats) {
    if (count_ == kMost || floats <= 0) return;
    for (int i = 0; i < count_; ++i)
      if (ranges_[i].start == start) return;
    ranges_[count_++] = {start, 4 * floats};
    total_ += 4 * floats;
  }

  void spread_over(Index steps) { pace_ = std::min<Index>(64, divide_up(total_, steps)); }

  // The walk for the next `steps` steps. With nothing left it rests on `idle`, which should be in the cache.
  Walk take(Index steps, const void* idle) {
    if (current_ == count_) return {idle, 0};
    const Range& range = ranges_[current_];
    const Walk walk(reinterpret_cast<const char*>(range.start) + done_, pace_);
    if ((done_ += pace_ * steps) >= range.bytes) ++current_, done_ = 0;
    return walk;
  }

 private:
  static constexpr int kMost = 12;
  struct Range {
    const float* start;
    Index bytes;
  } ranges_[kMost];
  int count_ = 0, current_ = 0;
  Index total_ = 0, pace_ = 0, done_ = 0;
};

}  // namespace demitasse
