// Adding rows up by index, and finding the greatest of each sequence.
#include "ragged.h"

namespace demitasse {
namespace {

// A task owns a range of the output's rows and looks through all indices, so each sum is in order.
struct ScatterAdd : Kernel {
  Index count, rows, width;
  Buffer<const float> input;
  Buffer<const Index> indices;
  Buffer<float> output;

  explicit ScatterAdd(const Arguments& arguments)
      : count(arguments.number("count")),
        rows(arguments.number("rows")),
        width(arguments.number("width")),
        input(arguments.buffer<const float>("input", product({count, width}))),
        indices(arguments.buffer<const Index>("indices", count)),
        output(arguments.buffer<float>("output", product({rows, width}))) {}

  HOT void make_rows(const float* x, const Index* targets, float* y, Index begin, Index end) const {
    std::fill(y + begin * width, y + end * width, 0.f);
    for (Index i = 0; i < count; ++i) {
      const Index row = targets[i];
      if (row < begin || row >= end) continue;
      const float* from = x + i * width;
      float* to = y + row * width;
      Index c = 0;
      for (; c + kLanes <= width; c += kLanes) store(to + c, load(to + c) + load(from + c));
      for (; c < width; ++c) to[c] += from[c];
    }
  }

  bool run(const Run& run) const override {
    const Split split(rows, std::min<Index>(run.threads, (count + rows) * width / (4 * kLeastTask)));
    run.parallel(split.parts, [&](Index part, float*) {
      make_rows(run[input], run[indices], run[output], split.begin(part), split.end(part));
    });
    return true;
  }
};

// As in NumPy, the first not-a-number is the greatest.
struct SequenceArgmax : Kernel {
  Ragged ragged;
  Index width;
  Buffer<const float> input;
  Buffer<Index> output;

  explicit SequenceArgmax(const Arguments& arguments)
      : ragged(arguments),
        width(arguments.number("width")),
        input(arguments.buffer<const float>("input", product({ragged.rows, width}))),
        output(arguments.buffer<Index>("output", product({ragged.count, width}))) {
    require(ragged.rows < Index{1} << 31, "there are too many rows");
  }

  HOT void search(const float* x, const Sequence& s, Index* found) const {
    for (Index c = 0; c < width; c += kLanes) {
      Vec top = splat(-__builtin_inff());
      Ints step{};
      for (std::int32_t t = 0; t < s.length; ++t) {
        const Vec value = load(x + (s.start + t) * width + c, width - c);
        const Ints better = ~(value <= top) & (top == top);
        top = better ? value : top, step = better ? t + Ints{} : step;
      }
      for (Index lane = 0; lane < std::min<Index>(kLanes, width - c); ++lane)
        found[c + lane] = s.length ? (s.start + step[lane]) * width + c + lane : 0;
    }
  }

  bool run(const Run& run) const override {
    const auto sequences = ragged.read(run);
    const Split split(ragged.count, ragged.rows * width / kLeastTask);
    run.parallel(split.parts, [&](Index part, float*) {
      for (Index i = split.begin(part); i < split.end(part); ++i)
        search(run[input], sequences[i], run[output] + i * width);
    });
    return true;
  }
};

Register<ScatterAdd> scatter_add("scatter_add");
Register<SequenceArgmax> sequence_argmax("sequence_argmax");

}  // namespace
}  // namespace demitasse
