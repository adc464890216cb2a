// A kernel is made once from its description, and then never changes: any number of threads may run it at once.
#pragma once

#include <algorithm>

#include "arguments.h"
#include "pool.h"

namespace demitasse {

// Lays out work space, in floats.
struct Space {
  Index size = 0;
  // The spare line lets vectors read past the end, and keeps equal offsets in different cache sets.
  Index take(Index floats) { return std::exchange(size, size + round_up(product({floats}), kPanel) + kPanel); }
};

// `count` things in `parts` even runs. Parts follow from shapes alone, and sums over them are added in order,
// so results do not depend on the number of threads.
struct Split {
  static constexpr Index kMostParts = 64;
  Index count = 0, parts = 1;
  Split() = default;
  Split(Index count, Index wanted) : count(count), parts(std::clamp<Index>(wanted, 1, std::min(count, kMostParts))) {}
  Index begin(Index part) const { return count * part / parts; }
  Index end(Index part) const { return begin(part + 1); }
};

// Less work than this, in elements, is not worth handing to another thread.
constexpr Index kLeastTask = 16384;

// The memory and threads of one run of a program.
struct Run {
  char* const* arrays;
  float* shared;  // work space for the whole kernel
  float* own;     // work space of thread 0; each further thread's is `own_size` on
  Index own_size;
  int threads;

  template <class T>
  T* operator[](Buffer<T> buffer) const {
    return buffer ? reinterpret_cast<T*>(arrays[buffer.slot] + buffer.offset) : nullptr;
  }

  // Calls work(task, the thread's own work space).
  template <class Work>
  void parallel(Index tasks, Work work) const {
    run_tasks(tasks, threads, [&](Index task, int thread) { work(task, own + thread * own_size); });
  }
};

struct Kernel {
  Space shared, own;
  virtual ~Kernel() = default;
  // Returns false if a check on values failed, which ends the program.
  virtual bool run(const Run& run) const = 0;
};

using Factory = std::unique_ptr<Kernel> (*)(const Arguments&);

inline std::map<std::string, Factory>& kernel_table() {
  static std::map<std::string, Factory> table;
  return table;
}

// A static one of these enters a kernel in the table.
template <class K>
struct Register {
  explicit Register(const std::string& name) {
    kernel_table()[name] = [](const Arguments& arguments) -> std::unique_ptr<Kernel> {
      return std::make_unique<K>(arguments);
    };
  }
};

}  // namespace demitasse
