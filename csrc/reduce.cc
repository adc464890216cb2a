// The sum or mean over the middle axis of [outer][count][inner], in double precision.
#include "kernel.h"

namespace demitasse {
namespace {

struct Sum : Kernel {
  static constexpr Index kWidth = 64;  // columns summed at once
  Index outer, count, inner;
  double factor;
  Buffer<const float> input;
  Buffer<float> output;

  explicit Sum(const Arguments& arguments)
      : outer(arguments.number("outer")),
        count(arguments.number("count")),
        inner(arguments.number("inner")),
        factor(arguments.flag("mean") ? 1.0 / count : 1.0),
        input(arguments.buffer<const float>("input", product({outer, count, inner}))),
        output(arguments.buffer<float>("output", outer * inner)) {}

  template <Index Width>
  void add_columns(const float* from, float* to) const {
    double sums[Width] = {};
    for (Index row = 0; row < count; ++row)
      for (Index c = 0; c < Width; ++c) sums[c] += from[row * inner + c];
    for (Index c = 0; c < Width; ++c) to[c] = sums[c] * factor;
  }

  bool run(const Run& run) const override {
    const Index strips = divide_up(inner, kWidth);
    const Split split(outer * strips, outer * count * inner / kLeastTask);
    run.parallel(split.parts, [&](Index part, float*) {
      for (Index i = split.begin(part); i < split.end(part); ++i) {
        const float* from = run[input] + i / strips * count * inner;
        float* to = run[output] + i / strips * inner;
        Index c = i % strips * kWidth;
        const Index end = std::min(inner, c + kWidth);
        for (; c + kPanel <= end; c += kPanel) add_columns<kPanel>(from + c, to + c);
        for (; c < end; ++c) add_columns<1>(from + c, to + c);
      }
    });
    return true;
  }
};

Register<Sum> sum("sum");

}  // namespace
}  // namespace demitasse
