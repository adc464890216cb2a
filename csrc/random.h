// Random numbers are a hash of (seed, counter, index). These match ops/random.py bit for bit.
#pragma once

#include "simd.h"

namespace demitasse {

// SplitMix64's finalizer, on the stream's seed and counter.
inline std::uint64_t random_key(const std::uint64_t* state) {
  std::uint64_t key = state[0] + (state[1] + 1) * 0x9e3779b97f4a7c15u;
  key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9u;
  key = (key ^ key >> 27) * 0x94d049bb133111ebu;
  return key ^ key >> 31;
}

// Two multiply and shift rounds, with half of the key before each. Returns multiples of 2^-24 in [0, 1).
inline Vec uniform(std::uint64_t key, Index first) {
  Bits x = (Bits)lane_numbers() + std::uint32_t(first + key);
  x = (x ^ x >> 16) * 0x7feb352du;
  x = ((x ^ x >> 15) + std::uint32_t(key >> 32)) * 0x846ca68bu;
  return __builtin_convertvector((Ints)(x >> 8), Vec) * 0x1p-24f;
}

}  // namespace demitasse
