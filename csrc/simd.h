// One vector type for every instruction set, in the compiler's vector extensions.
#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#endif

// Arrays of vectors stay in registers only if their loops are unrolled and every call is inlined.
#define UNROLL _Pragma("GCC unroll 16")
#define HOT __attribute__((flatten, noinline))

namespace demitasse {

using Index = std::int64_t;

// A vector wider than the hardware's spills, so each build has its own width.
#if defined(__AVX512F__)
constexpr int kLanes = 16, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kRegisters = 32;
#else
constexpr int kLanes = 4, kRegisters = 16;
#endif

// Products make 16 output channels, one cache line, at a time.
constexpr int kPanel = 16, kPanelVecs = kPanel / kLanes;

using Vec = float __attribute__((vector_size(4 * kLanes)));
using Ints = std::int32_t __attribute__((vector_size(4 * kLanes)));
using Bits = std::uint32_t __attribute__((vector_size(4 * kLanes)));

constexpr Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return divide_up(a, b) * b; }

// Hides a value from the optimizer, which would otherwise work out dozens of addresses before a loop and spill them.
inline Index opaque(Index value) {
  asm volatile("" : "+r"(value));
  return value;
}

inline Vec splat(float value) { return value - Vec{}; }

using UnalignedVec = float __attribute__((vector_size(4 * kLanes), aligned(4)));
inline Vec load(const float* from) { return *reinterpret_cast<const UnalignedVec*>(from); }
inline void store(float* to, Vec value) { *reinterpret_cast<UnalignedVec*>(to) = value; }

inline Ints lane_numbers() {
  Ints numbers{};
  UNROLL for (int i = 0; i < kLanes; ++i) numbers[i] = i;
  return numbers;
}

// Part of a vector: from 1 to kLanes - 1 floats. Vector extensions have no masks, and a call to memcpy would spill
// every register.
#if defined(__AVX512F__)
inline Vec load_part(const float* from, int count) { return _mm512_maskz_loadu_ps((1 << count) - 1, from); }
inline void store_part(float* to, Vec value, int count) { _mm512_mask_storeu_ps(to, (1 << count) - 1, value); }
#elif defined(__AVX2__)
inline Vec load_part(const float* from, int count) {
  return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < count));
}
// AMD's processors take a dozen cycles or more for a masked store.
inline void store_part(float* to, Vec value, int count) {
  __m128 rest = _mm256_castps256_ps128(value);
  if (count & 4) _mm_storeu_ps(to, rest), rest = _mm256_extractf128_ps(value, 1), to += 4;
  if (count & 2) _mm_storeu_si64(to, (__m128i)rest), rest = _mm_movehl_ps(rest, rest), to += 2;
  if (count & 1) _mm_store_ss(to, rest);
}
#else
inline Vec load_part(const float* from, int count) {
  Vec value{};
  UNROLL for (int i = 0; i < kLanes - 1; ++i) value[i] = i < count ? from[i] : 0;
  return value;
}
inline void store_part(float* to, Vec value, int count) {
  UNROLL for (int i = 0; i < kLanes - 1; ++i) {
    if (i < count) to[i] = value[i];
  }
}
#endif

// These two touch only the first `count` floats, which may be none or more than a vector.
inline Vec load(const float* from, Index count) {
  return count >= kLanes ? load(from) : count > 0 ? load_part(from, count) : Vec{};
}
inline void store(float* to, Vec value, Index count) {
  if (count >= kLanes) return store(to, value);
  if (count > 0) store_part(to, value, count);
}

inline void fill(float* to, Index count, float value) {
  for (Index i = 0; i < count; i += kLanes) store(to + i, splat(value), count - i);
}

template <int Half, int... I>
inline Vec interleave(Vec a, Vec b, std::integer_sequence<int, I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, (Half * kLanes / 2 + I / 2 + I % 2 * kLanes)...);
#else
  return __builtin_shuffle(a, b, Ints{(Half * kLanes / 2 + I / 2 + I % 2 * kLanes)...});
#endif
}

// Interleaving row i with row i + kLanes/2, log2(kLanes) times over, transposes a square.
inline void transpose(Vec (&rows)[kLanes]) {
  constexpr auto lanes = std::make_integer_sequence<int, kLanes>{};
  UNROLL for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
    Vec mixed[kLanes];
    UNROLL for (int i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = interleave<0>(rows[i], rows[i + kLanes / 2], lanes);
      mixed[2 * i + 1] = interleave<1>(rows[i], rows[i + kLanes / 2], lanes);
    }
    UNROLL for (int i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }
}

inline bool all(Ints mask) {
  int found = -1;
  for (int i = 0; i < kLanes; ++i) found &= mask[i];
  return found;
}

constexpr float kRounder = 12582912.f;  // 1.5 * 2^23: adding it leaves a whole number in the low bits

// e^x = 2^n e^r with |r| <= ln(2)/2, and e^r from its series to r^7: within 2 units in the last place.
inline Vec exp(Vec x) {
  x = x < -104.f ? splat(-104.f) : x;
  x = x > 89.f ? splat(89.f) : x;
  const Vec shifted = x * 1.44269504f + kRounder, n = shifted - kRounder;
  const Vec r = x - n * 0.693359375f + n * 2.12194440e-4f;  // ln(2) in two parts
  Vec series = splat(1.f / 5040);
  UNROLL for (float term : {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f}) series = series * r + term;
  // 2^n in two factors, so that overflow and underflow come out right.
  const Bits power = (Bits)shifted - (Bits)splat(kRounder), half = (Bits)((Ints)power >> 1);
  return series * (Vec)((half + 127) << 23) * (Vec)((power - half + 127) << 23);
}

// Calls body(std::integral_constant<int, count>), for a count from 1 to Most.
template <int Most, class Body>
inline void with_constant(Index count, Body body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, body);
  }
  body(std::integral_constant<int, Most>{});
}

}  // namespace demitasse
