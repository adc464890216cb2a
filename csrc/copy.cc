// Copies between any two strided layouts: changes of layout, broadcasts, concatenation and casts to float.
#include "kernel.h"

namespace demitasse {
namespace {

// The last axis should be the destination's fastest, and the one before it the source's.
template <class From, class To>
struct Copy : Kernel {
  static constexpr Index kTile = 32;
  std::vector<Index> sizes, from_strides, to_strides;
  Index elements = 1;
  Buffer<const From> source;
  Buffer<To> output;

  explicit Copy(const Arguments& arguments) {
    const Index axes = arguments.list("sizes").size();
    require(2 <= axes && axes <= 64, "a copy has 2 to 64 axes");
    sizes = arguments.list("sizes", axes, 1);
    from_strides = arguments.list("from_strides", axes, 0), to_strides = arguments.list("to_strides", axes, 0);
    Index from_last = 0, to_last = 0;
    for (Index i = 0; i < axes; ++i) {
      elements = product({elements, sizes[i]});
      from_last += product({sizes[i] - 1, from_strides[i]}), to_last += product({sizes[i] - 1, to_strides[i]});
    }
    require(elements <= to_last + 1, "the output's elements overlap");
    source = arguments.buffer<const From>("source", from_last + 1);
    output = arguments.buffer<To>("output", to_last + 1);
  }

  static void copy_line(const From* from, Index from_step, To* to, Index to_step, Index count) {
    if (std::is_same_v<From, To> && from_step == 1 && to_step == 1)
      return (void)std::memmove(to, from, count * sizeof(To));
    _Pragma("GCC unroll 4") for (Index i = 0; i < count; ++i) to[i * to_step] = To(from[i * from_step]);
  }

  HOT static void transpose_rows(const float* from, Index across, float* to, Index down, Index rows, Index columns) {
    for (Index c = 0; c < columns; c += kLanes)
      for (Index r = 0; r < rows; r += kLanes) {
        Vec square[kLanes];
        UNROLL for (int n = 0; n < kLanes; ++n) {
          square[n] = load(from + std::min(c + n, columns - 1) * across + r, rows - r);
        }
        transpose(square);
        UNROLL for (int n = 0; n < kLanes; ++n) {
          if (r + n < rows) store(to + (r + n) * down + c, square[n], columns - c);
        }
      }
  }

  // From a picture's three planes to its pixels. With a fixed count, the compiler makes shuffles of it.
  HOT static void weave_colours(const From* __restrict from, Index plane, To* __restrict to, Index pixels) {
    auto weave = [=](Index i) { UNROLL for (int c = 0; c < 3; ++c) to[3 * i + c] = from[c * plane + i]; };
    Index done = 0;
    for (; done + kLanes <= pixels; done += kLanes)
      for (Index i = 0; i < kLanes; ++i) weave(done + i);
    for (; done < pixels; ++done) weave(done);
  }

  // Tiles keep both sides of a transposition in the cache.
  void copy_rows(const From* from, To* to, Index rows) const {
    const Index last = sizes.size() - 1, columns = sizes[last];
    const Index from_down = from_strides[last - 1], from_across = from_strides[last];
    const Index to_down = to_strides[last - 1], to_across = to_strides[last];
    if constexpr (std::is_same_v<From, To> && sizeof(To) == sizeof(float)) {
      const bool transposes = from_down == 1 && to_across == 1;
      if (transposes && columns == 3 && to_down == 3) return weave_colours(from, from_across, to, rows);
      if (transposes && columns >= 8)
        return transpose_rows(reinterpret_cast<const float*>(from), from_across, reinterpret_cast<float*>(to), to_down,
                              rows, columns);
    }
    if (columns < 8) {
      for (Index c = 0; c < columns; ++c)
        copy_line(from + c * from_across, from_down, to + c * to_across, to_down, rows);
      return;
    }
    const Index width = from_across > 1 ? kTile : columns;
    for (Index c = 0; c < columns; c += width)
      for (Index r = 0; r < rows; ++r)
        copy_line(from + r * from_down + c * from_across, from_across, to + r * to_down + c * to_across, to_across,
                  std::min(width, columns - c));
  }

  bool run(const Run& run) const override {
    const Index row_axis = sizes.size() - 2, rows = sizes[row_axis];
    const Index height = sizes.back() < 8 ? 16 * kTile : kTile, strips = divide_up(rows, height);
    const Split split(elements / sizes.back() / rows * strips, elements / kLeastTask);
    run.parallel(split.parts, [&](Index part, float*) {
      for (Index i = split.begin(part); i < split.end(part); ++i) {
        const Index row = i % strips * height;
        Index from = row * from_strides[row_axis], to = row * to_strides[row_axis];
        for (Index axis = row_axis - 1, rest = i / strips; axis >= 0; rest /= sizes[axis--])
          from += rest % sizes[axis] * from_strides[axis], to += rest % sizes[axis] * to_strides[axis];
        copy_rows(run[source] + from, run[output] + to, std::min(height, rows - row));
      }
    });
    return true;
  }
};

// Adds one to the last of a few integers: a step count, or a random stream's counter.
struct Increment : Kernel {
  Index count;
  Buffer<const std::uint64_t> source;
  Buffer<std::uint64_t> output;

  explicit Increment(const Arguments& arguments)
      : count(arguments.number("count")),
        source(arguments.buffer<const std::uint64_t>("source", count)),
        output(arguments.buffer<std::uint64_t>("output", count)) {}

  bool run(const Run& run) const override {
    for (Index i = 0; i < count; ++i) run[output][i] = run[source][i] + (i == count - 1);
    return true;
  }
};

Register<Copy<std::uint8_t, std::uint8_t>> copy1("copy1");
Register<Copy<std::uint32_t, std::uint32_t>> copy4("copy4");
Register<Copy<std::uint64_t, std::uint64_t>> copy8("copy8");
Register<Copy<std::uint8_t, float>> bool_to_float32("bool_to_float32");
Register<Copy<std::int32_t, float>> int32_to_float32("int32_to_float32");
Register<Copy<std::int64_t, float>> int64_to_float32("int64_to_float32");
Register<Copy<std::int32_t, std::int64_t>> int32_to_int64("int32_to_int64");
Register<Increment> increment("increment");

}  // namespace
}  // namespace demitasse
