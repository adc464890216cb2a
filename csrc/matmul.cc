// The product of two matrices of any strides. Unlike the convolution's, it needs no tables made for its shape and no
// packed weights, so it suits a product that runs once.
#include <array>

#include "gemm.h"
#include "kernel.h"

namespace demitasse {

template void multiply(Product, const Line*, Index);

namespace {

struct Matmul : Kernel {
  // A block of each of the three matrices should stay in the second-level cache, and a panel in the first.
  static constexpr Index kRows = 192, kColumns = 192, kDepth = 256;
  Index rows, columns, depth;
  std::vector<Index> strides;  // down and across a, then b
  Buffer<const float> a, b;
  Buffer<float> output;
  Index packed_a, packed_b;

  explicit Matmul(const Arguments& arguments)
      : rows(arguments.number("rows")),
        columns(arguments.number("columns")),
        depth(arguments.number("depth")),
        strides(arguments.list("strides", 4, 0)),
        a(arguments.buffer<const float>("a", product({rows - 1, strides[0]}) + product({depth - 1, strides[1]}) + 1)),
        b(arguments.buffer<const float>("b",
                                        product({depth - 1, strides[2]}) + product({columns - 1, strides[3]}) + 1)),
        output(arguments.buffer<float>("output", product({rows, columns}))),
        packed_a(own.take(kRows * kDepth)),
        packed_b(own.take(kColumns * kDepth)) {}

  // A few lines of all panels at a time, so that a row-major matrix is read nearly in order.
  static void pack(const float* from, Index across, Index down, Index width, Index count, float* to) {
    const Index lines = across == 1 ? kPanel : count;
    for (Index k = 0; k < count; k += lines)
      for (Index n = 0; n < width; n += kPanel)
        pack_panel(from + n * across + k * down, across, down, width - n, std::min(lines, count - k),
                   to + n * count + k * kPanel);
  }

  void make_block(const Run& run, Index row, Index height, Index column, Index width, float* own) const {
    const bool in_place = strides[1] == 1;
    std::array<Step, kDepth> steps;
    std::array<Line, kRows> lines;
    for (std::int32_t k = 0; k < std::min(depth, kDepth); ++k) steps[k] = {in_place ? k : k * kPanel, k * kPanel};
    for (Index k = 0; k < depth; k += kDepth) {
      const Index count = std::min(kDepth, depth - k);
      const float* left = run[a] + row * strides[0] + k * strides[1];
      if (!in_place) pack(left, strides[0], strides[1], height, count, own + packed_a);
      pack(run[b] + k * strides[2] + column * strides[3], strides[3], strides[2], width, count, own + packed_b);
      for (Index i = 0; i < height; ++i)
        lines[i] = {in_place ? i * strides[0] : i / kPanel * kPanel * count + i % kPanel, i};
      multiply({in_place ? left : own + packed_a, own + packed_b, count * kPanel, steps.data(), count,
                run[output] + row * columns + column, columns, kPanel, width, k > 0},
               lines.data(), height);
    }
  }

  // Only the depth's blocks bear on rounding, so the others may follow the number of threads.
  bool run(const Run& run) const override {
    const Index panels = divide_up(columns, kPanel);
    const Index wanted =
        std::clamp(1.0 * std::max<Index>(rows, 8) * columns * depth / kLeastProducts, 1.0, 1.0 * run.threads);
    Index down = divide_up(rows, kRows), across = divide_up(columns, kColumns);
    while (down * across < 4 * wanted && down * across % wanted) {
      const bool wide = columns / across >= rows / down;
      if (wide ? across == panels : down == rows) break;
      ++(wide ? across : down);
    }
    run.parallel(down * across, [&](Index task, float* own) {
      const Index i = task / across, j = task % across;
      const Index row = rows / down * i + std::min(i, rows % down), height = rows / down + (i < rows % down);
      const Index first = panels / across * j + std::min(j, panels % across),
                  count = panels / across + (j < panels % across);
      make_block(run, row, height, first * kPanel, std::min(count * kPanel, columns - first * kPanel), own);
    });
    return true;
  }
};

Register<Matmul> matmul("matmul");

}  // namespace
}  // namespace demitasse
