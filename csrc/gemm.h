// The product behind matmul, direct convolution and their gradients:
//   c[row.to][0..columns) (+)= sum over steps of a[row.from + step.a] * b[step.b + (0..columns)]
// Tables of offsets stand in for im2col, and b is read in panels of 16 columns.
#pragma once

#include <algorithm>

#include "prefetch.h"

namespace demitasse {

struct Step {
  std::int32_t a, b;
};

// The register tile: sums, one row of b and a broadcast must all fit.
constexpr int kGemmPanels = kLanes == 16 ? 2 : 1;
constexpr int kGemmRows = kLanes == 16 ? 8 : kLanes == 8 || kRegisters == 32 ? 6 : 3;

struct Product {
  const float* a;
  const float* b;
  Index panel_stride;  // in b
  const Step* steps;
  Index depth;
  float* c;
  Index row_stride, column_stride;  // in c: of a row's `to`, and from panel to panel
  Index columns;
  bool add;
};

template <int Rows, int Panels, class Row>
HOT void multiply_tile(const Product& p, const Row* rows, Walk& walk) {
  constexpr int kVecs = Panels * kPanelVecs;
  Vec sums[Rows][kVecs] = {};
  const float* a[Rows];
  UNROLL for (int r = 0; r < Rows; ++r) a[r] = p.a + rows[r].from;
  Walk ahead = walk;
  for (const Step *step = p.steps, *end = step + p.depth; step < end; ++step) {
    ahead.step();
    Vec b[kVecs];
    UNROLL for (int v = 0; v < kVecs; ++v) b[v] =
        load(p.b + step->b + v / kPanelVecs * p.panel_stride + v % kPanelVecs * kLanes);
    UNROLL for (int r = 0; r < Rows; ++r) {
      const Vec value = splat(a[r][step->a]);
      UNROLL for (int v = 0; v < kVecs; ++v) sums[r][v] += value * b[v];
    }
  }
  walk = ahead;
  auto target = [&](int r, int v) {
    return p.c + rows[r].to * p.row_stride + v / kPanelVecs * p.column_stride + v % kPanelVecs * kLanes;
  };
  if (p.columns >= Panels * kPanel) {
    UNROLL for (int r = 0; r < Rows; ++r) {
      UNROLL for (int v = 0; v < kVecs; ++v) store(target(r, v), p.add ? load(target(r, v)) + sums[r][v] : sums[r][v]);
    }
    return;
  }
  float spilled[Rows][kVecs * kLanes];
  UNROLL for (int r = 0; r < Rows; ++r) {
    UNROLL for (int v = 0; v < kVecs; ++v) store(spilled[r] + v * kLanes, sums[r][v]);
  }
  for (int r = 0; r < Rows; ++r)
    for (int n = 0; n < p.columns; ++n) {
      float& result = target(r, n / kLanes)[n % kLanes];
      result = p.add ? result + spilled[r][n] : spilled[r][n];
    }
}

// A Row has the fields `from` and `to`.
template <class Row>
void multiply(Product p, const Row* rows, Index count) {
  if (count == 0) return;
  const Index tiles = divide_up(count, kGemmRows), height = count / tiles, taller = count % tiles;
  for (; p.columns > 0; p.columns -= kGemmPanels * kPanel) {
    // While one pass over the rows works, it fetches the panels of the next.
    Walk walk(p.b + kGemmPanels * p.panel_stride, divide_up(kGemmPanels * kPanel * 4, tiles));
    with_constant<kGemmPanels>(divide_up(p.columns, kPanel), [&](auto panels) {
      for (Index tile = 0; tile < tiles; ++tile)
        with_constant<kGemmRows>(height + (tile < taller), [&](auto tile_rows) {
          multiply_tile<tile_rows(), decltype(panels)::value>(p, rows + tile * height + std::min(tile, taller), walk);
        });
    });
    p.b += kGemmPanels * p.panel_stride, p.c += kGemmPanels * p.column_stride;
  }
}

}  // namespace demitasse
