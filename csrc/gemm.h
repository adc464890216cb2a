// The product behind matmul, direct convolution and their gradients:
//   c[row.to][0..columns) (+)= sum over steps of a[row.from + step.a] * b[step.b + (0..columns)]
// Tables of offsets stand in for im2col, and b is read in panels of 16 columns.
#pragma once

#include <algorithm>

#include "epilogue.h"
#include "prefetch.h"
#include "window.h"

namespace demitasse {

constexpr Index kLeastProducts = 1 << 19;  // multiplications that are worth a task

struct Step {
  std::int32_t a, b;
};

// A row of a plain matrix product.
struct Line {
  Index from, to;
};

// The register tile: its sums, one row of b and a broadcast must all fit. The last tile of a row may be narrower or
// a little wider, so that 20 columns cost as much as 24, not 32.
constexpr int kGemmVecs = kLanes == 8 ? 2 : 4, kMostGemmVecs = kLanes == 4 ? 4 : kGemmVecs + 1;
constexpr int kGemmColumns = kGemmVecs * kLanes, kGemmPanels = kGemmColumns / kPanel;
// So many steps' rows of b stay in the first-level cache while all rows of a pass them.
constexpr Index kGemmDepth = 24 * 1024 / sizeof(float) / kGemmColumns;
constexpr int gemm_rows(int vecs) { return std::min(8, kRegisters * 3 / 4 / vecs); }

// How many tiles lie side by side across these columns.
constexpr Index tiles_across(Index columns) {
  return std::max<Index>(1, divide_up(columns - (kMostGemmVecs - kGemmVecs) * kLanes, kGemmColumns));
}

// Lays up to 16 columns of a matrix of any strides out as [depth][16], with zeros in the spare ones.
HOT inline void pack_panel(const float* from, Index across, Index down, Index width, Index depth, float* to) {
  Index k = 0;
  if (across == 1) {
    for (; k < depth; ++k)
      for (int v = 0; v < kPanel; v += kLanes) store(to + k * kPanel + v, load(from + k * down + v, width - v));
  } else if (down == 1) {
    for (; k + kLanes <= depth; k += kLanes)
      for (int v = 0; v < kPanel; v += kLanes) {
        Vec square[kLanes];
        UNROLL for (int n = 0; n < kLanes; ++n) square[n] = v + n < width ? load(from + (v + n) * across + k) : Vec{};
        transpose(square);
        UNROLL for (int n = 0; n < kLanes; ++n) store(to + (k + n) * kPanel + v, square[n]);
      }
  }
  for (; k < depth; ++k)
    for (Index n = 0; n < kPanel; ++n) to[k * kPanel + n] = n < width ? from[n * across + k * down] : 0;
}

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
  const Epilogue::Bound* epilogue = nullptr;  // for rows that are pixels
  Index pixel = 0, channel = 0;               // where c starts, for the epilogue
};

template <int Rows, int Vecs, class Row>
HOT void multiply_tile(const Product& p, const Row* rows, Walk ahead) {
  auto offset = [](const Product& p, int v) { return v / kPanelVecs * p.column_stride + v % kPanelVecs * kLanes; };
  auto lanes = [](const Product& p, int v) { return v < Vecs - 1 ? kLanes : p.columns - v * kLanes; };
  Vec sums[Rows][Vecs];
  const float* a[Rows];
  UNROLL for (int r = 0; r < Rows; ++r) {
    a[r] = p.a + rows[r].from;
    UNROLL for (int v = 0; v < Vecs; ++v) sums[r][v] = Vec{};
    // The results' lines arrive while the products are made.
    UNROLL for (int v = 0; v < Vecs; v += kPanelVecs) __builtin_prefetch(p.c + rows[r].to * p.row_stride + offset(p, v));
  }
  if (p.epilogue && p.epilogue->addend(0))
    UNROLL for (int r = 0; r < Rows; ++r) {
      const float* addend = p.epilogue->addend(p.pixel + rows[r].to) + p.channel;
      UNROLL for (int v = 0; v < Vecs; v += kPanelVecs) __builtin_prefetch(addend + v * kLanes);
    }
  for (const Step *step = p.steps, *end = step + p.depth; step < end; ++step) {
    ahead.step();
    Vec b[Vecs];
    UNROLL for (int v = 0; v < Vecs; ++v) {
      b[v] = load(p.b + step->b + v / kPanelVecs * p.panel_stride + v % kPanelVecs * kLanes);
    }
    UNROLL for (int r = 0; r < Rows; ++r) {
      const Vec value = splat(a[r][step->a]);
      UNROLL for (int v = 0; v < Vecs; ++v) sums[r][v] += value * b[v];
    }
  }
  const Product q = p;  // stores could change *p, for all that the compiler knows
  auto each_sum = [&](auto visit) {
    UNROLL for (int r = 0; r < Rows; ++r) {
      float* row = q.c + rows[r].to * q.row_stride;
      UNROLL for (int v = 0; v < Vecs; ++v) visit(sums[r][v], row + offset(q, v), lanes(q, v));
    }
  };
  if (q.add) each_sum([](Vec& sum, float* target, Index count) { sum += load(target, count); });
  if constexpr (std::is_same_v<Row, Gather::Pixel>) {
    if (q.epilogue) (*q.epilogue)(sums, [&](int r) { return q.pixel + rows[r].to; }, q.channel, lanes(q, Vecs - 1));
  }
  each_sum([](Vec& sum, float* target, Index count) { store(target, sum, count); });
}

// One block of steps, for columns that fit the register tile. Meanwhile the tiles take turns to fetch, from each
// panel, the block that starts at `next`.
template <int Vecs, class Row>
void multiply_block(const Product& p, const Row* rows, int count, const float* next) {
  constexpr int kRows = gemm_rows(Vecs);
  const int tiles = divide_up(count, kRows), height = count / tiles, taller = count % tiles;
  const int turns = std::max(1, tiles / kGemmPanels), pace = (kPanel + turns - 1) / turns;  // in floats
  for (int tile = 0; tile < tiles; ++tile) {
    const Walk ahead(next + tile % kGemmPanels * p.panel_stride + tile / kGemmPanels * pace * p.depth, 4 * pace);
    with_constant<kRows>(height + (tile < taller), [&](auto tile_rows) {
      multiply_tile<tile_rows(), Vecs>(p, rows + tile * height + std::min(tile, taller), ahead);
    });
  }
}

// A Row has the fields `from` and `to`.
template <class Row>
void multiply(Product p, const Row* rows, Index count) {
  const Index length = p.depth <= kGemmDepth ? p.depth : divide_up(p.depth, divide_up(p.depth, kGemmDepth));
  for (Index left = count ? tiles_across(p.columns) : 0; left > 0; --left) {
    const float* next_panels = p.b + kGemmPanels * p.panel_stride;
    Product block = p;
    Index done = 0;
    do {
      block.steps = p.steps + done, block.depth = std::min(length, p.depth - done);
      done += block.depth;
      block.epilogue = done < p.depth ? nullptr : p.epilogue;
      const float* next = done < p.depth ? p.b + p.steps[done].b : next_panels;
      with_constant<kMostGemmVecs>(left > 1 ? kGemmVecs : divide_up(p.columns, kLanes),
                                   [&](auto vecs) { multiply_block<vecs()>(block, rows, count, next); });
      block.add = true;
    } while (done < p.depth);
    p.b = next_panels, p.c += kGemmPanels * p.column_stride, p.columns -= kGemmColumns, p.channel += kGemmColumns;
  }
}

extern template void multiply(Product, const Line*, Index);  // in matmul.cc

}  // namespace demitasse
