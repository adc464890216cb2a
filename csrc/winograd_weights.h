// Weights into and out of the Winograd domain. They and their gradient are [out channel][tap][in channel].
// A panel is [point][channel read][16 channels written]. Forward reads the input's channels and writes the output's;
// backward is the other way round, with the taps flipped.
#pragma once

#include "kernel.h"
#include "winograd_gemm.h"
#include "winograd_transforms.h"

namespace demitasse {

template <class F>
struct Filters {
  static constexpr int P = F::kPoints, R = F::kTaps, kTaps = R * R;
  Index in, out;
  bool backward;
  Index from, to, depth, panels;

  explicit Filters(const Arguments& arguments)
      : in(arguments.number("in_channels", 1, 1 << 20)),
        out(arguments.number("out_channels", 1, 1 << 20)),
        backward(arguments.flag("backward")),
        from(backward ? out : in),
        to(backward ? in : out),
        depth(round_up(from, 16)),
        panels(divide_up(to, kPanel)) {}

  Index size() const { return product({out, kTaps, in}); }
  Index panel_size() const { return P * P * Planes::stride_of(depth, kPanel); }
  Planes panel(const float* all, Index number) const {
    return {const_cast<float*>(all) + number * panel_size(), depth, kPanel};
  }

  void transform(const float* weights, Index number, Planes u) const {
    backward ? transform_backward(weights, number * kPanel, u) : transform_forward(weights, number * kPanel, u);
  }

  // The stored lanes run over the channels read, so squares of them are transposed first.
  HOT void transform_forward(const float* weights, Index first, Planes u) const {
    for (Index c = 0; c < from; c += kLanes) {
      Vec taps[kLanes][kPanelVecs][kTaps];
      for (int v = 0; v < kPanelVecs; ++v) {
        const Index filter = first + v * kLanes;
        for (int tap = 0; tap < kTaps; ++tap) {
          const float* w = weights + (filter * kTaps + tap) * in + c;
          Vec square[kLanes];
          if (filter + kLanes <= out && c + kLanes <= in) {
            UNROLL for (int n = 0; n < kLanes; ++n) square[n] = load(w + n * kTaps * in);
          } else {
            load_edge(w, out - filter, in - c, square);
          }
          transpose(square);
          UNROLL for (int n = 0; n < kLanes; ++n) taps[n][v][tap] = square[n];
        }
      }
      for (int n = 0; n < std::min<Index>(kLanes, from - c); ++n)
        for (int v = 0; v < kPanelVecs; ++v)
          transform_taps(taps[n][v], u.data + (c + n) * kPanel + v * kLanes, u.stride);
    }
  }

  __attribute__((noinline)) void load_edge(const float* w, Index filters, Index lanes, Vec* square) const {
    for (int n = 0; n < kLanes; ++n) square[n] = n < filters ? load(w + n * kTaps * in, lanes) : Vec{};
  }

  HOT void transform_backward(const float* weights, Index first, Planes u) const {
    for (Index filter = 0; filter < out; ++filter) {
      const float* w = weights + filter * kTaps * in + first;
      prefetch_taps(w);
      for (int v = 0; v < kPanel; v += kLanes) {
        Vec taps[kTaps];
        for (int tap = 0; tap < kTaps; ++tap) taps[kTaps - 1 - tap] = load(w + tap * in + v, in - first - v);
        transform_taps(taps, u.data + filter * kPanel + v, u.stride);
      }
    }
  }

  static void transform_taps(const Vec* taps, float* u, Index stride) {
    both_axes<R, P, F::weight>([&](int i, int j) { return taps[i * R + j]; },
                               [&](int i, int j, Vec value) { store(u + (i * P + j) * stride, value); });
  }

  // A backward panel's lines lie far apart, where the hardware does not look ahead.
  void prefetch_taps(const float* filter) const {
    Walk walk(filter, 4 * in);
    walk.next += 4 * kTaps * 4 * in;
    UNROLL for (int tap = 0; tap < kTaps; ++tap) walk.step();
  }

  // Turns the gradient of a backward panel into that of its weights.
  HOT void store_gradient(Index number, Planes du, float* gradient) const {
    const Index first = number * kPanel;
    for (Index filter = 0; filter < out; ++filter) {
      float* w = gradient + filter * kTaps * in + first;
      prefetch_taps(w);
      for (int v = 0; v < kPanel; v += kLanes) {
        Vec taps[kTaps];
        both_axes<P, R, F::weight_t>([&](int i, int j) { return load(du[i * P + j] + filter * kPanel + v); },
                                     [&](int i, int j, Vec value) { taps[i * R + j] = value; });
        for (int tap = 0; tap < kTaps; ++tap) store(w + tap * in + v, taps[kTaps - 1 - tap], in - first - v);
      }
    }
  }
};

}  // namespace demitasse
