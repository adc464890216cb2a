// Winograd's transforms along one axis: y = output(weight(w) * input(x)), multiplied point by point.
// output_t and weight_t are the transposed maps, which the weight gradient needs.
#pragma once

#include "simd.h"

namespace demitasse {

// F(4,3) on the points 0, +-a, +-b and infinity. These have half the error of the usual 0, +-1, +-2, and as ab = 1,
// the input transform is 12 operations.
struct F43 {
  static constexpr int kTaps = 3, kIn = 6, kOut = 4, kPoints = 6;
  static constexpr float a = 2.f / 3, b = 1.5f, aa = a * a, bb = b * b;
  static constexpr float na = 1 / (2 * aa * (aa - bb)), nb = 1 / (2 * bb * (bb - aa));  // Lagrange's denominators

  static void input(const Vec* x, Vec* v) {
    const Vec even_a = x[4] - bb * x[2], odd_a = x[3] - bb * x[1];
    const Vec even_b = x[4] - aa * x[2], odd_b = x[3] - aa * x[1];
    v[0] = x[0] + x[4] - (aa + bb) * x[2];
    v[1] = even_a + a * odd_a, v[2] = even_a - a * odd_a;
    v[3] = even_b + b * odd_b, v[4] = even_b - b * odd_b;
    v[5] = x[1] + x[5] - (aa + bb) * x[3];
  }
  static void weight(const Vec* w, Vec* u) {
    const Vec even_a = na * w[0] + na * aa * w[2], even_b = nb * w[0] + nb * bb * w[2];
    u[0] = w[0], u[5] = w[2];
    u[1] = even_a + na * a * w[1], u[2] = even_a - na * a * w[1];
    u[3] = even_b + nb * b * w[1], u[4] = even_b - nb * b * w[1];
  }
  static void output(const Vec* m, Vec* y) {
    const Vec even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = a * odd_a + b * odd_b;
    y[2] = aa * even_a + bb * even_b;
    y[3] = m[5] + a * aa * odd_a + b * bb * odd_b;
  }
  static void output_t(const Vec* y, Vec* m) {
    const Vec even_a = y[0] + aa * y[2], odd_a = y[1] + aa * y[3];
    const Vec even_b = y[0] + bb * y[2], odd_b = y[1] + bb * y[3];
    m[0] = y[0], m[5] = y[3];
    m[1] = even_a + a * odd_a, m[2] = even_a - a * odd_a;
    m[3] = even_b + b * odd_b, m[4] = even_b - b * odd_b;
  }
  static void weight_t(const Vec* u, Vec* w) {
    const Vec even_a = u[1] + u[2], even_b = u[3] + u[4];
    w[0] = u[0] + na * even_a + nb * even_b;
    w[1] = na * a * (u[1] - u[2]) + nb * b * (u[3] - u[4]);
    w[2] = u[5] + na * aa * even_a + nb * bb * even_b;
  }
};

// F(2,3) on the points 0, +-1 and infinity, for few tiles: its transformed weights are less than half the size.
struct F23 {
  static constexpr int kTaps = 3, kIn = 4, kOut = 2, kPoints = 4;
  static void input(const Vec* x, Vec* v) {
    v[0] = x[0] - x[2], v[1] = x[1] + x[2], v[2] = x[2] - x[1], v[3] = x[3] - x[1];
  }
  static void weight(const Vec* w, Vec* u) {
    const Vec even = 0.5f * (w[0] + w[2]);
    u[0] = w[0], u[1] = even + 0.5f * w[1], u[2] = even - 0.5f * w[1], u[3] = w[2];
  }
  static void output(const Vec* m, Vec* y) { y[0] = m[0] + m[1] + m[2], y[1] = m[1] - m[2] + m[3]; }
  static void output_t(const Vec* y, Vec* m) { m[0] = y[0], m[1] = y[0] + y[1], m[2] = y[0] - y[1], m[3] = y[1]; }
  static void weight_t(const Vec* u, Vec* w) {
    const Vec even = 0.5f * (u[1] + u[2]);
    w[0] = u[0] + even, w[1] = 0.5f * (u[1] - u[2]), w[2] = u[3] + even;
  }
};

// F(4,5) on the points 0, +-1/2, +-1, +-2 and infinity. Pair i has the places 2i + 1 and 2i + 2.
struct F45 {
  static constexpr int kTaps = 5, kIn = 8, kOut = 4, kPoints = 8;
  static constexpr float kPair[] = {0.5f, 1, 2}, kSquares = 5.25f;  // their squares' sum; the product is 1

  // The other two pairs are the roots of x^4 - sum x^2 + product.
  static constexpr float square(int i) { return kPair[i] * kPair[i]; }
  static constexpr float sum(int i) { return kSquares - square(i); }
  static constexpr float product(int i) { return 1 / square(i); }
  static constexpr float lagrange(int i) { return 0.5f / square(i) / (square(i) * (square(i) - sum(i)) + product(i)); }

  static void input(const Vec* x, Vec* v) {
    v[0] = x[0] - x[6] + kSquares * (x[4] - x[2]), v[7] = x[7] - x[1] + kSquares * (x[3] - x[5]);
    UNROLL for (int i = 0; i < 3; ++i) {
      const Vec even = x[6] - sum(i) * x[4] + product(i) * x[2], odd = x[5] - sum(i) * x[3] + product(i) * x[1];
      v[2 * i + 1] = even + kPair[i] * odd, v[2 * i + 2] = even - kPair[i] * odd;
    }
  }
  static void weight(const Vec* w, Vec* u) { evaluate<kTaps, true>(w, u); }
  static void output(const Vec* m, Vec* y) { collect<kOut, false>(m, y); }
  static void output_t(const Vec* y, Vec* m) { evaluate<kOut, false>(y, m); }
  static void weight_t(const Vec* u, Vec* w) { collect<kTaps, true>(u, w); }

  // The polynomial with these coefficients at each point, with or without Lagrange's denominators.
  template <int Count, bool Scaled>
  static void evaluate(const Vec* coefficients, Vec* values) {
    values[0] = coefficients[0], values[7] = coefficients[Count - 1];
    UNROLL for (int i = 0; i < 3; ++i) {
      Vec halves[2];
      float factor = Scaled ? lagrange(i) : 1;
      UNROLL for (int k = 0; k < Count; ++k, factor *= kPair[i]) {
        halves[k % 2] = k < 2 ? factor * coefficients[k] : halves[k % 2] + factor * coefficients[k];
      }
      values[2 * i + 1] = halves[0] + halves[1], values[2 * i + 2] = halves[0] - halves[1];
    }
  }
  // Its transpose.
  template <int Count, bool Scaled>
  static void collect(const Vec* values, Vec* coefficients) {
    UNROLL for (int i = 0; i < 3; ++i) {
      const Vec halves[] = {values[2 * i + 1] + values[2 * i + 2], values[2 * i + 1] - values[2 * i + 2]};
      float factor = Scaled ? lagrange(i) : 1;
      UNROLL for (int k = 0; k < Count; ++k, factor *= kPair[i]) {
        coefficients[k] = i == 0 ? factor * halves[k % 2] : coefficients[k] + factor * halves[k % 2];
      }
    }
    coefficients[0] += values[0], coefficients[Count - 1] += values[7];
  }
};

// A whole 2x2 map, whose halo is all padding: m = w1(x0+x1), y0 = m + (w2-w1)x1, y1 = m + (w0-w1)x0.
struct Map2 {
  static constexpr int kTaps = 3, kIn = 2, kOut = 2, kPoints = 3;
  static void input(const Vec* x, Vec* v) { v[0] = x[0] + x[1], v[1] = x[1], v[2] = x[0]; }
  static void weight(const Vec* w, Vec* u) { u[0] = w[1], u[1] = w[2] - w[1], u[2] = w[0] - w[1]; }
  static void output(const Vec* m, Vec* y) { y[0] = m[0] + m[1], y[1] = m[0] + m[2]; }
  static void output_t(const Vec* y, Vec* m) { m[0] = y[0] + y[1], m[1] = y[0], m[2] = y[1]; }
  static void weight_t(const Vec* u, Vec* w) { w[0] = u[2], w[1] = u[0] - u[1] - u[2], w[2] = u[1]; }
};

// Applies Line along both axes of a square, which read(i, j) gives and write(i, j, value) takes.
template <int In, int Out, void Line(const Vec*, Vec*), class Read, class Write>
inline void both_axes(Read read, Write write) {
  Vec half[Out][In], from[In], to[Out];
  UNROLL for (int j = 0; j < In; ++j) {
    UNROLL for (int i = 0; i < In; ++i) from[i] = read(i, j);
    Line(from, to);
    UNROLL for (int i = 0; i < Out; ++i) half[i][j] = to[i];
  }
  UNROLL for (int i = 0; i < Out; ++i) {
    Line(half[i], to);
    UNROLL for (int j = 0; j < Out; ++j) write(i, j, to[j]);
  }
}

}  // namespace demitasse
