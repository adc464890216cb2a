// Checks on values. One that fails ends its program, and Python then says what was wrong.
#include <atomic>

#include "kernel.h"
#include "labels.h"

namespace demitasse {
namespace {

struct CheckFinite : Kernel {
  Index count;
  Buffer<const float> values;

  explicit CheckFinite(const Arguments& arguments)
      : count(arguments.number("count")), values(arguments.buffer<const float>("values", count)) {}

  HOT static bool finite(const float* x, Index count) {
    constexpr std::uint32_t kExponent = 0x7f800000;
    Ints bad{};
    for (Index i = 0; i < count; i += kLanes) bad |= ((Bits)load(x + i, count - i) & kExponent) == kExponent;
    for (int lane = 0; lane < kLanes; ++lane)
      if (bad[lane]) return false;
    return true;
  }

  bool run(const Run& run) const override {
    const Split split(count, count / (4 * kLeastTask));
    std::atomic<bool> passed{true};
    run.parallel(split.parts, [&](Index part, float*) {
      if (!finite(run[values] + split.begin(part), split.end(part) - split.begin(part))) passed = false;
    });
    return passed;
  }
};

// Every value lies in [0, limit), or is the ignored one.
struct CheckRange : Kernel {
  Index count, limit;
  std::vector<Index> ignored;
  Labels values;

  explicit CheckRange(const Arguments& arguments)
      : count(arguments.number("count")),
        limit(arguments.number("limit", 0)),
        ignored(arguments.list("ignored")),
        values(arguments, "values", count) {}

  bool run(const Run& run) const override {
    for (Index place = 0; place < count; ++place) {
      const Index value = values.at(run, place);
      if ((value < 0 || value >= limit) && !std::count(ignored.begin(), ignored.end(), value)) return false;
    }
    return true;
  }
};

Register<CheckFinite> check_finite("check_finite");
Register<CheckRange> check_range("check_range");

}  // namespace
}  // namespace demitasse
