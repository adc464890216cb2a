#include "pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#ifndef _WIN32
#include <pthread.h>
#endif
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace demitasse {

#ifdef __x86_64__
FlushSubnormals::FlushSubnormals() : saved_(_mm_getcsr()) { _mm_setcsr(saved_ | 0x8040); }
FlushSubnormals::~FlushSubnormals() { _mm_setcsr(saved_); }
static void relax() { _mm_pause(); }
#else  // Arm computes with subnormals at full speed.
FlushSubnormals::FlushSubnormals() = default;
FlushSubnormals::~FlushSubnormals() = default;
static void relax() {}
#endif

namespace {

// Waking costs more than a short kernel, but spinning on beside another process slows both. So a wait spins briefly.
// A worker then stays awake through the Python between two steps, but offers its core to any other thread.
constexpr std::chrono::microseconds kSpin{200}, kBetweenSteps{1000};

class Signal {
 public:
  template <class Ready>
  void wait(std::chrono::microseconds awake, Ready ready) {
    using namespace std::chrono;
    const auto start = steady_clock::now();
    for (nanoseconds waited{}; waited < awake; waited = steady_clock::now() - start) {
      for (int i = 0; i < 32; ++i, relax())
        if (ready()) return;
      if (waited > kSpin) std::this_thread::yield();
    }
    std::unique_lock<std::mutex> lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, ready);
    --sleepers_;
  }

  void notify() {
    if (sleepers_ == 0) return;
    std::lock_guard<std::mutex> lock(mutex_);
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int> sleepers_{0};
};

class Pool {
 public:
  bool try_run(Index tasks, int threads, const std::function<void(Index, int)>& work) {
    std::unique_lock<std::mutex> lock(in_use_, std::try_to_lock);
    if (!lock) return false;
    hire(threads);
    work_ = &work, unfinished_ = tasks, sharers_ = std::min<Index>(threads, tasks);
    for (int i = 0; i < sharers_; ++i)
      shares_[i].tasks = Range{int(tasks * i / sharers_), int(tasks * (i + 1) / sharers_)};
    offer_ = Index{threads} << kThreadsShift | tasks;
    offered_.notify();
    serve(0);
    finished_.wait(kSpin, [&] { return unfinished_ == 0; });  // for tasks, never for a worker that is still waking
    return true;
  }

 private:
  struct alignas(8) Range {
    int begin, end;
  };
  struct alignas(64) Share {
    std::atomic<Range> tasks;
  };

  // The thread limit and the count of unclaimed tasks share a word, so that one exchange checks both.
  static constexpr int kThreadsShift = 48;
  static Index unclaimed(Index offer) { return offer & ((Index{1} << kThreadsShift) - 1); }
  static bool open_to(Index offer, int thread) { return unclaimed(offer) > 0 && thread < offer >> kThreadsShift; }

  void serve(int thread) {
    for (Index offer = offer_; open_to(offer, thread);) {
      if (!offer_.compare_exchange_weak(offer, offer - 1)) continue;
      (*work_)(take(thread), thread);  // a claim keeps its job alive
      if (--unfinished_ == 0) finished_.notify();
      offer = offer_;
    }
  }

  // A thread works through its own share in order, which is mostly data that it made in the kernel before, and then
  // helps the others from their far ends. There is a task for every claim.
  Index take(int thread) {
    for (int owner = thread % sharers_;; owner = (owner + 1) % sharers_) {
      std::atomic<Range>& share = shares_[owner].tasks;
      for (Range left = share; left.begin < left.end;) {
        const Range rest = owner == thread ? Range{left.begin + 1, left.end} : Range{left.begin, left.end - 1};
        if (share.compare_exchange_weak(left, rest)) return owner == thread ? left.begin : rest.end;
      }
    }
  }

  void hire(int threads) {
    try {
      for (; hired_ < threads; ++hired_)
        std::thread([this, thread = hired_] {
          FlushSubnormals flush;
          for (;;) {
            offered_.wait(kBetweenSteps, [&] { return open_to(offer_, thread); });
            serve(thread);
          }
        }).detach();
    } catch (const std::system_error&) {  // The system has no more threads; fewer give the same results.
    }
  }

  std::mutex in_use_;
  int hired_ = 1;  // the caller is thread 0
  const std::function<void(Index, int)>* work_ = nullptr;
  int sharers_ = 0;
  Share shares_[kMostThreads];
  alignas(64) std::atomic<Index> offer_{0};
  alignas(64) std::atomic<Index> unfinished_{0};
  Signal offered_, finished_;
};

// Never freed: workers outlive static destructors, and a forked child has the old pool's locks but not its threads.
Pool* pool = new Pool;
#ifndef _WIN32
[[maybe_unused]] const int kAtFork = pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif

}  // namespace

thread_local Rehearsal rehearsal;

static void rehearse(Index tasks, int threads, const std::function<void(Index, int)>& work) {
  std::vector<double> busy(threads);
  for (Index task = 0; task < tasks; ++task) {
    const auto start = std::chrono::steady_clock::now();
    work(task, 0);
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    *std::min_element(busy.begin(), busy.end()) += seconds;
    rehearsal.saved_seconds += seconds;
  }
  rehearsal.saved_seconds -= *std::max_element(busy.begin(), busy.end());
}

void run_tasks(Index tasks, int threads, const std::function<void(Index, int)>& work) {
  if (rehearsal.on) return rehearse(tasks, threads, work);
  if (tasks > 1 && tasks < Index{1} << 31 && threads > 1 && pool->try_run(tasks, threads, work)) return;
  for (Index task = 0; task < tasks; ++task) work(task, 0);
}

}  // namespace demitasse
