#include "peak.h"

#include <algorithm>
#include <chrono>

#include "pool.h"

namespace demitasse {
namespace {

constexpr int kChains = 12;  // independent sums: more than two ports times the latency of a multiply-add
constexpr Index kRounds = 1 << 14, kTasksAThread = 32;
constexpr int kTrials = 16;

HOT void multiply_and_add() {
  const Vec half = splat(opaque(1) * 0.5f);
  Vec sums[kChains], total{};
  UNROLL for (int i = 0; i < kChains; ++i) sums[i] = splat(opaque(i));
  for (Index round = 0; round < kRounds; ++round) {
    UNROLL for (int i = 0; i < kChains; ++i) sums[i] = sums[i] * half + half;
  }
  UNROLL for (int i = 0; i < kChains; ++i) total += sums[i];
  asm volatile("" : : "m"(total));
}

}  // namespace

double peak_flops(int threads) {
  using Clock = std::chrono::steady_clock;
  const Index tasks = threads * kTasksAThread;
  double best = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto start = Clock::now();
    run_tasks(tasks, threads, [](Index, int) { multiply_and_add(); });
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    best = std::max(best, 2.0 * tasks * kRounds * kChains * kLanes / seconds);
  }
  return best;
}

}  // namespace demitasse
