// Labels are 64-bit integers, or floats whose fractions are dropped.
#pragma once
#include <cmath>
#include <limits>

#include "kernel.h"

namespace demitasse {

class Labels {
 public:
  Labels() = default;
  Labels(const Arguments& arguments, const char* name, Index count) {
    if (arguments.flag("real"))
      real_ = arguments.buffer<const float>(name, count);
    else
      whole_ = arguments.buffer<const std::int64_t>(name, count);
  }

  // A float that no integer can hold, or NaN, gives a label that nothing has.
  Index at(const Run& run, Index place) const {
    if (whole_) return run[whole_][place];
    const float label = run[real_][place];
    return std::abs(label) < 0x1p62f ? Index(label) : std::numeric_limits<Index>::min();
  }

 private:
  Buffer<const std::int64_t> whole_;
  Buffer<const float> real_;
};

}  // namespace demitasse
