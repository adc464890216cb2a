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
constexpr int kRun = 4;
constexpr int gemm_rows(int vecs) { return std::min(8, kRegisters * 3 / 4 / vecs); }

// So many steps' rows of b stay in the cache while all rows of a pass them. Long blocks spend least on starting and
// ending tiles, but Intel's AVX-512 cores multiply faster than their second-level cache delivers.
inline Index gemm_depth() {
#ifdef __AVX512F__
  if (__builtin_cpu_is("intel")) return 24 * 1024 / sizeof(float) / kGemmColumns;
#endif
  return 128 * 1024 / sizeof(float) / kGemmColumns;
}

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
  bool in_runs = false;                       // of kRun steps, each with the next float of a and the next row of b
  const Epilogue::Bound* epilogue = nullptr;  // for rows that are pixels
  Index pixel = 0, channel = 0;               // where c starts, for the epilogue
};

// A block of a product's steps.
struct Block : Product {
  bool resumes;  // from the sums that the block before left in c, so that cutting the depth changes no bit
};

template <int Rows, int Vecs, class Row>
HOT void multiply_tile(const Block& p, const Row* rows, Walk ahead) {
  Vec sums[Rows][Vecs] = {};
  auto each_sum = [&](const Product q, auto visit) {  // a copy, since stores could change *p for all the compiler knows
    UNROLL for (int r = 0; r < Rows; ++r) {
      float* row = q.c + rows[r].to * q.row_stride;
      UNROLL for (int v = 0; v < Vecs; ++v) {
        visit(sums[r][v], row + v / kPanelVecs * q.column_stride + v % kPanelVecs * kLanes,
              v < Vecs - 1 ? kLanes : q.columns - v * kLanes);
      }
    }
  };
  if (p.resumes) each_sum(p, [](Vec& sum, float* place, Index lanes) { sum = load(place, lanes); });
  const float* a[Rows];
  UNROLL for (int r = 0; r < Rows; ++r) a[r] = p.a + rows[r].from;
  auto take_steps = [&](auto constant) {
    constexpr int at_once = constant;
    ahead.bytes *= at_once;
    for (const Step *step = p.steps, *end = step + p.depth; step < end; step += at_once) {
      ahead.step();
      UNROLL for (int k = 0; k < at_once; ++k) {
        Vec b[Vecs];
        UNROLL for (int v = 0; v < Vecs; ++v) {
          b[v] = load(p.b + step->b + k * kPanel + v / kPanelVecs * p.panel_stride + v % kPanelVecs * kLanes);
        }
        UNROLL for (int r = 0; r < Rows; ++r) {
          const Vec value = splat((a[r] + step->a)[k]);
          UNROLL for (int v = 0; v < Vecs; ++v) sums[r][v] += value * b[v];
        }
      }
    }
  };
  if (std::is_same_v<Row, Gather::Pixel> && p.in_runs && ahead.bytes * kRun <= 64)
    take_steps(std::integral_constant<int, kRun>{});
  else
    take_steps(std::integral_constant<int, 1>{});
  if (p.add) each_sum(p, [](Vec& sum, float* place, Index lanes) { sum += load(place, lanes); });
  if constexpr (std::is_same_v<Row, Gather::Pixel>) {
    if (p.epilogue)
      (*p.epilogue)(sums, [&](int r) { return p.pixel + rows[r].to; }, p.channel, p.columns - (Vecs - 1) * kLanes);
  }
  each_sum(p, [](Vec& sum, float* place, Index lanes) { store(place, sum, lanes); });
}

// For columns that fit the register tile. Meanwhile the tiles take turns to fetch, from each panel, the block that
// starts at `next`.
template <int Vecs, class Row>
void multiply_block(const Block& p, const Row* rows, int count, const float* next) {
  constexpr int kRows = gemm_rows(Vecs);
  const int tiles = divide_up(count, kRows), height = count / tiles, taller = count % tiles;
  const int turns = std::max(1, tiles / kGemmPanels), pace = (kPanel + turns - 1) / turns;  // in floats
  for (int tile = 0; tile < tiles; ++tile) {
    const Walk ahead(next + tile % kGemmPanels * p.panel_stride + tile / kGemmPanels * pace * p.depth, 4 * pace);
    const Row* first = rows + tile * height + std::min(tile, taller);
    with_constant<kRows>(height + (tile < taller), [&](auto tile_rows) {
      if (p.epilogue && p.epilogue->addend(0))
        for (int r = 0; r < tile_rows; ++r)
          for (int n = 0; n < Vecs * kLanes; n += kPanel)
            __builtin_prefetch(p.epilogue->addend(p.pixel + first[r].to) + p.channel + n);
      multiply_tile<tile_rows(), Vecs>(p, first, ahead);
    });
  }
}

// A Row has the fields `from` and `to`. A product that adds is taken as one block.
template <class Row>
void multiply(Product p, const Row* rows, Index count) {
  const Index blocks = p.add ? 1 : std::max<Index>(1, divide_up(p.depth, gemm_depth()));
  const Index length = round_up(divide_up(p.depth, blocks), kRun);
  for (Index left = count ? tiles_across(p.columns) : 0; left > 0; --left) {
    const float* next_panels = p.b + kGemmPanels * p.panel_stride;
    Block block{p, false};
    Index done = 0;
    do {
      block.steps = p.steps + done, block.depth = std::min(length, p.depth - done);
      done += block.depth;
      block.epilogue = done < p.depth ? nullptr : p.epilogue;
      const float* next = done < p.depth ? p.b + p.steps[done].b : next_panels;
      with_constant<kMostGemmVecs>(left > 1 ? kGemmVecs : divide_up(p.columns, kLanes),
                                   [&](auto vecs) { multiply_block<vecs()>(block, rows, count, next); });
      block.resumes = true;
    } while (done < p.depth);
    p.b = next_panels, p.c += kGemmPanels * p.column_stride, p.columns -= kGemmColumns, p.channel += kGemmColumns;
  }
}

extern template void multiply(Product, const Line*, Index);           // in matmul.cc
extern template void multiply(Product, const Gather::Pixel*, Index);  // in conv.cc

}  // namespace demitasse
