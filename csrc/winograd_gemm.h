// The products of a Winograd convolution, one for each point.
// Transformed tiles are [tile / 16][channel / 16][tile % 16][channel % 16], so that every offset in the inner loop is
// a constant whichever way they are read. The other two matrices are 16 columns wide.
#pragma once

#include "prefetch.h"

namespace demitasse {

// One matrix for each point. A spare cache line keeps the planes out of each other's cache sets.
struct Planes {
  float* data;
  Index stride;
  static constexpr Index stride_of(Index rows, Index columns) { return rows * columns + kPanel; }
  Planes(float* start, Index rows, Index columns) : data(start), stride(stride_of(rows, columns)) {}
  float* operator[](Index point) const { return data + point * stride; }
};

// On AVX-512 the broadcast rides in the multiplication, and 16 rows of one vector are as fast as any other tile.
constexpr int kTileRows = kLanes == 16 ? 16 : kLanes == 8 || kRegisters == 32 ? 6 : 3;

template <int Rows, bool Transposed>
HOT void multiply_rows(const float* a, Index square_step, Index depth, const float* b, float* c, bool add,
                       Walk& operands, Walk images) {
  Vec sums[Rows * kPanelVecs];
  UNROLL for (int i = 0; i < Rows * kPanelVecs; ++i) sums[i] = add ? load(c + i * kLanes) : Vec{};
  Walk ahead = operands;
  auto step = [&](Index k) {
    ahead.step(), images.step();
    asm volatile("" ::: "memory");  // or the compiler bunches the prefetches
    UNROLL for (int r = 0; r < Rows; ++r) {
      const Vec value = splat(Transposed ? a[16 * k + r] : a[16 * r + k]);
      UNROLL for (int v = 0; v < kPanelVecs; ++v) sums[r * kPanelVecs + v] += value * load(b + k * kPanel + v * kLanes);
    }
  };
  for (; depth >= 16; depth -= 16, a += square_step, b += 16 * kPanel) {
    UNROLL for (int k = 0; k < 16; ++k) step(k);
  }
  for (Index k = 0; k < depth; ++k) step(k);
  UNROLL for (int i = 0; i < Rows * kPanelVecs; ++i) store(c + i * kLanes, sums[i]);
  operands = ahead;
}

// The number of steps that `multiply_planes` takes, to pace a prefetch by.
inline Index count_steps(Index points, Index rows, Index depth) {
  return points * depth * (rows / 16 * divide_up(16, kTileRows) + divide_up(rows % 16, kTileRows));
}

// At each point, c (+)= a b, or with Transposed a' b.
// The loop fetches `cold`, which is one of the three, a plane ahead of its use, and its share of `images`.
template <bool Transposed>
void multiply_planes(Index points, Index tiles, Index channels, Planes a, Planes b, Planes c, bool add, Planes cold,
                     Ahead& images) {
  const Index rows = Transposed ? channels : tiles, depth = Transposed ? tiles : channels;
  const Index tile_step = 16 * round_up(channels, 16);
  const Index group_step = Transposed ? 256 : tile_step, square_step = Transposed ? tile_step : 256;
  const Index pace = divide_up(4 * cold.stride, count_steps(1, rows, depth));
  for (Index point = 0; point < points; ++point) {
    Walk operands(cold[point + 1], pace);
    for (Index group = 0; group < rows; group += 16) {
      const int count = std::min<Index>(16, rows - group);
      // Register tiles of near-equal height: 16, or 6 + 5 + 5.
      for (int row = 0, left = (count + kTileRows - 1) / kTileRows; left > 0; --left) {
        const int height = left == 1   ? count - row
                           : left == 2 ? (count - row + 1) / 2
                                       : (count - row + left - 1) / left;
        with_constant<kTileRows>(height, [&](auto constant) {
          multiply_rows<constant(), Transposed>(a[point] + group / 16 * group_step + row * (Transposed ? 1 : 16),
                                                square_step, depth, b[point], c[point] + (group + row) * kPanel, add,
                                                operands, images.take(depth, b[point]));
        });
        row += height;
      }
    }
  }
}

}  // namespace demitasse
