// The one thread pool of all kernels.
#pragma once

#include <functional>

#include "simd.h"

namespace demitasse {

constexpr int kMostThreads = 1024;

// Calls work(task, thread) for every task, on at most `threads` threads, which take tasks as they come free.
// No result may depend on which thread ran a task. `work` must not throw.
// While the pool serves another caller, this one works alone.
void run_tasks(Index tasks, int threads, const std::function<void(Index, int)>& work);

// Shows how evenly work would spread over more cores than the machine has. While it is on, this thread runs all tasks
// itself, and counts the time that `threads` such cores would have saved.
struct Rehearsal {
  bool on = false;
  double saved_seconds = 0;
};
extern thread_local Rehearsal rehearsal;

// While one lives, this thread treats subnormal floats as zero. Decaying momenta reach that range and stay there,
// where many CPUs are a hundred times slower.
class FlushSubnormals {
 public:
  FlushSubnormals();
  ~FlushSubnormals();

 private:
  [[maybe_unused]] unsigned saved_ = 0;
};

}  // namespace demitasse
