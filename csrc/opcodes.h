// The arithmetic of formulas. An opcode has the name of the op whose reference it follows, not-a-number included.
#pragma once

#include <cmath>

#include "simd.h"

namespace demitasse {

using Loop = void (*)(float* target, const float* const* sources, Index count);

template <class... Inputs>
constexpr int count_inputs(Vec (*)(Inputs...)) {
  return sizeof...(Inputs);
}

template <auto Function, int... I>
inline void apply(float* target, const float* const* sources, Index count, std::integer_sequence<int, I...>) {
  const float* const from[] = {sources[I]...};
  Index i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    UNROLL for (int v = 0; v < 4 * kLanes; v += kLanes) store(target + i + v, Function(load(from[I] + i + v)...));
  }
  for (; i < count; i += kLanes) store(target + i, Function(load(from[I] + i, count - i)...), count - i);
}

template <auto Function>
HOT void loop(float* target, const float* const* sources, Index count) {
  apply<Function>(target, sources, count, std::make_integer_sequence<int, count_inputs(Function)>{});
}

struct Opcode {
  const char* name;
  int inputs;
  Loop loop;
};

template <auto Function>
constexpr Opcode opcode(const char* name) {
  return {name, count_inputs(Function), loop<Function>};
}

namespace math {

// Inside a formula, a bool is 0 or 1.
inline Vec truth(Ints mask) { return mask ? splat(1) : Vec{}; }

template <class Function>
inline Vec each_lane(Vec x, Function function) {
  float lanes[kLanes];
  store(lanes, x);
  for (float& lane : lanes) lane = function(lane);
  return load(lanes);
}

inline Vec copy(Vec x) { return x; }
inline Vec negative(Vec x) { return -x; }
inline Vec abs(Vec x) { return (Vec)((Bits)x & 0x7fffffffu); }
inline Vec sign(Vec x) { return x > 0 ? splat(1) : x < 0 ? splat(-1) : x; }
#define FROM_STD(name)                                               \
  inline Vec name(Vec x) {                                           \
    return each_lane(x, [](float lane) { return std::name(lane); }); \
  }
FROM_STD(sqrt)
FROM_STD(log1p)
FROM_STD(floor)
FROM_STD(ceil)
#undef FROM_STD

// Takes the library's result in the lanes that are not `usual`, which few vectors have.
template <class Function>
inline Vec except_unusual(Ints usual, Vec result, Vec x, Function library) {
  return all(usual) ? result : usual ? result : each_lane(x, library);
}
// x = 2^n m with m within a factor sqrt(2) of 1, and log(m) = 2 atanh(s) for s = (m - 1) / (m + 1).
inline Vec log(Vec x) {
  const Ints n = (Ints)((Bits)x - (Bits)splat(0.70710678f)) >> 23;
  const Vec f = (Vec)((Bits)x - ((Bits)n << 23)) - 1, s = f / (f + 2), square = s * s;
  Vec series = splat(2.f / 9);
  UNROLL for (float term : {2.f / 7, 2.f / 5, 2.f / 3}) series = series * square + term;
  const Vec power = __builtin_convertvector(n, Vec);
  const Vec result = power * 0.693359375f + (f - s * (f - square * series) - power * 2.12194440e-4f);
  return except_unusual((x >= 0x1p-126f) & (x < INFINITY), result, x, [](float lane) { return std::log(lane); });
}
// sin(x + quarters * pi/2), from the series of sin or cos at r = x - n pi/2, where |r| <= pi/4.
template <class Function>
inline Vec sine(Vec x, int quarters, Function library) {
  const Vec shifted = x * 0.636619772f + kRounder, n = shifted - kRounder;
  const Vec r = x - n * 0x1.92p0f - n * 0x1.fb4p-12f - n * 0x1.4442d2p-24f, square = r * r;  // pi/2 in three parts
  Vec odd = splat(1.f / 362880), even = splat(-1.f / 3628800);
  UNROLL for (float term : {-1.f / 5040, 1.f / 120, -1.f / 6}) odd = odd * square + term;
  UNROLL for (float term : {1.f / 40320, -1.f / 720, 1.f / 24, -0.5f, 1.f}) even = even * square + term;
  const Bits quadrant = (Bits)shifted + quarters;
  const Vec size = (quadrant & 1) != 0 ? even : r + r * square * odd;
  return except_unusual((abs(x) < 100) & (x != 0), (Vec)((Bits)size ^ (quadrant & 2) << 30), x, library);
}
inline Vec sin(Vec x) {
  return sine(x, 0, [](float lane) { return std::sin(lane); });
}
inline Vec cos(Vec x) {
  return sine(x, 1, [](float lane) { return std::cos(lane); });
}
inline Vec softplus(Vec x) { return (0 > x ? Vec{} : x) + log1p(exp(-abs(x))); }
inline Vec sigmoid(Vec x) { return 1 / (1 + exp(-x)); }
// 1 - 2 / (e^2x + 1) cancels near 0, so the series to x^15 serves there: within 4 units in the last place.
inline Vec tanh(Vec x) {
  const Vec size = abs(x), square = x * x;
  Vec series = splat(-929569.f / 638512875.f);
  UNROLL for (float term : {21844.f / 6081075, -1382.f / 155925, 62.f / 2835, -17.f / 315, 2.f / 15, -1.f / 3}) {
    series = series * square + term;
  }
  const Vec result = size < 0.5f ? size + size * square * series : 1 - 2 / (exp(2 * size) + 1);
  return (Vec)((Bits)result | ((Bits)x & 0x80000000u));
}
inline Vec relu(Vec x) { return 0 > x ? Vec{} : x; }
inline Vec gate(Vec x, Vec value) { return x > 0 ? value : Vec{}; }
inline Vec add(Vec a, Vec b) { return a + b; }
inline Vec subtract(Vec a, Vec b) { return a - b; }
inline Vec multiply(Vec a, Vec b) { return a * b; }
inline Vec divide(Vec a, Vec b) { return a / b; }
inline Vec maximum(Vec a, Vec b) { return ((a > b) | (a != a)) ? a : b; }
inline Vec minimum(Vec a, Vec b) { return ((a < b) | (a != a)) ? a : b; }
inline Vec power(Vec a, Vec b) {
  for (int i = 0; i < kLanes; ++i) a[i] = std::pow(a[i], b[i]);
  return a;
}
inline Vec equal(Vec a, Vec b) { return truth(a == b); }
inline Vec not_equal(Vec a, Vec b) { return truth(a != b); }
inline Vec greater(Vec a, Vec b) { return truth(a > b); }
inline Vec greater_equal(Vec a, Vec b) { return truth(a >= b); }
inline Vec logical_not(Vec x) { return 1 - x; }
inline Vec logical_and(Vec a, Vec b) { return a * b; }
inline Vec logical_or(Vec a, Vec b) { return a > b ? a : b; }
inline Vec where(Vec condition, Vec a, Vec b) { return condition != 0 ? a : b; }
inline Vec multiply_add(Vec a, Vec b, Vec c) { return a * b + c; }
inline Vec normalize(Vec x, Vec mean, Vec scale, Vec shift) { return (x - mean) * scale + shift; }

}  // namespace math

#define ROW(name) opcode<math::name>(#name)
inline constexpr Opcode kArithmetic[] = {
    ROW(copy),      ROW(negative),     ROW(abs),         ROW(sign),      ROW(sqrt),          opcode<exp>("exp"),
    ROW(log),       ROW(log1p),        ROW(tanh),        ROW(sigmoid),   ROW(relu),          ROW(gate),
    ROW(add),       ROW(subtract),     ROW(multiply),    ROW(divide),    ROW(maximum),       ROW(minimum),
    ROW(power),     ROW(equal),        ROW(not_equal),   ROW(greater),   ROW(greater_equal), ROW(where),
    ROW(normalize), ROW(multiply_add), ROW(sin),         ROW(cos),       ROW(floor),         ROW(ceil),
    ROW(softplus),  ROW(logical_not),  ROW(logical_and), ROW(logical_or)};
#undef ROW

}  // namespace demitasse
