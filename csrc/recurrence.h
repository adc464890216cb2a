// What the LSTM's and the GRU's kernels share: the walk along all sequences at once, and the product of each step.
// A row's arithmetic does not depend on which others go with it, so the work may be cut by the number of threads.
#pragma once

#include "gemm.h"
#include "opcodes.h"
#include "ragged.h"

namespace demitasse {

struct Activation {
  enum Kind { kIdentity, kSigmoid, kTanh, kRelu } kind;

  Activation(const Arguments& arguments, const std::string& name) : kind(Kind(arguments.number(name, 0, kRelu))) {}

  Vec operator()(Vec x) const {
    return kind == kSigmoid ? math::sigmoid(x) : kind == kTanh ? math::tanh(x) : kind == kRelu ? math::relu(x) : x;
  }
  // From the result.
  Vec slope(Vec y) const {
    return kind == kSigmoid ? y * (1 - y) : kind == kTanh ? 1 - y * y : kind == kRelu ? math::truth(y > 0) : splat(1);
  }
};

// One vector of units, or what is left of one, in rows of floats.
struct Lanes {
  Index unit, count;
  Vec operator()(const float* row) const { return load(row + unit, count); }
  void put(float* row, Vec value) const { store(row + unit, value, count); }
  void add(float* row, Vec value) const { put(row, (*this)(row) + value); }
};

// A task's share of one step: some sequences that are long enough to have it, and a range of units.
struct Front {
  const Sequence* sequences;
  Index live, time;
  bool reverse;
  Index first_unit, end_unit;
  Line* lines;  // work space

  const Sequence* begin() const { return sequences; }
  const Sequence* end() const { return sequences + live; }
  Index row(const Sequence& s) const { return s.start + (reverse ? s.length - 1 - time : time); }
  // The row of the state that the step starts from: at first, among the first states.
  Index earlier(const Sequence& s) const { return time == 0 ? s.number : row(s) + (reverse ? 1 : -1); }

  template <class Visit>
  void each_vector(Visit visit) const {
    Index unit = first_unit;
    for (; unit + kLanes <= end_unit; unit += kLanes) visit(Lanes{unit, kLanes});
    if (unit < end_unit) visit(Lanes{unit, end_unit - unit});
  }
};

struct Recurrence : Kernel {
  Ragged ragged;
  Index units;
  bool reverse;
  Activation gate, candidate;
  Buffer<const float> first_hidden;
  std::vector<Step> steps;
  Index lines;

  explicit Recurrence(const Arguments& arguments)
      : ragged(arguments),
        units(arguments.number("units", 1, 1 << 20)),
        reverse(arguments.flag("reverse")),
        gate(arguments, "gate"),
        candidate(arguments, "candidate"),
        first_hidden(by_sequence<const float>(arguments, "first_hidden")),
        lines(own.take(ragged.count * sizeof(Line) / sizeof(float))) {
    for (std::int32_t k = 0; k < units; ++k) steps.push_back({k, k * kPanel});
  }

  // Buffers with blocks of `units` columns.
  template <class T>
  Buffer<T> by_row(const Arguments& arguments, const std::string& name, Index blocks = 1) const {
    return arguments.buffer<T>(name, product({ragged.rows, blocks, units}));
  }
  template <class T>
  Buffer<T> by_sequence(const Arguments& arguments, const std::string& name, Index blocks = 1) const {
    return arguments.buffer<T>(name, product({ragged.count, blocks, units}));
  }

  // Weights are packed in square blocks, one for each gate.
  Index block_size() const { return round_up(units, kPanel) * units; }
  Buffer<const float> weights(const Arguments& arguments, const std::string& name, Index blocks) const {
    return arguments.buffer<const float>(name, blocks * block_size());
  }

  // For each of the front's sequences s: c[line(s).to] (+)= a[line(s).from] times a block, in the front's units.
  template <class LineOf>
  void times(const Front& front, const float* a, const float* block, float* c, bool add, LineOf line) const {
    std::transform(front.begin(), front.end(), front.lines, line);
    multiply({a, block + front.first_unit * units, units * kPanel, steps.data(), units, c + front.first_unit, 1, kPanel,
              front.end_unit - front.first_unit, add},
             front.lines, front.live);
  }

  // Calls each phase with every front, step by step. A phase may read all units of what those before it wrote.
  // Threads take groups of sequences, and never wait for each other; or, if the sequences are too few to make up for
  // reading all the weights, they share out the units of each phase.
  template <class... Phases>
  void walk(const Run& run, bool backward, Phases... phases) const {
    std::vector<Sequence> sorted = ragged.read(run);
    std::stable_sort(sorted.begin(), sorted.end(), [](auto& a, auto& b) { return a.length > b.length; });
    const Index tasks = std::clamp(4.0 * ragged.rows * units * (units + 32) / kLeastProducts, 1.0, 1.0 * run.threads);
    const Index slices = ragged.count < kFewSequences * tasks ? std::clamp<Index>(units / kLeastUnits, 1, tasks) : 1;
    std::vector<std::vector<Sequence>> groups(slices > 1 ? 1 : std::min(tasks, ragged.count));
    std::vector<Index> loads(groups.size());
    for (const Sequence& sequence : sorted) {
      const Index lightest = std::min_element(loads.begin(), loads.end()) - loads.begin();
      groups[lightest].push_back(sequence), loads[lightest] += sequence.length;
    }

    run.parallel(groups.size(), [&](Index number, float* own) {
      const std::vector<Sequence>& group = groups[number];
      const Index longest = group.empty() ? 0 : group[0].length, panels = divide_up(units, kPanel);
      for (Index step = 0; step < longest; ++step) {
        const Index time = backward ? longest - 1 - step : step;
        const Index live =
            std::partition_point(group.begin(), group.end(), [&](auto& s) { return s.length > time; }) - group.begin();
        auto run_phase = [&](auto phase) {
          auto run_slice = [&](Index slice, float* space) {
            const Index begin = panels * slice / slices * kPanel, end = panels * (slice + 1) / slices * kPanel;
            phase(Front{group.data(), live, time, reverse, begin, std::min(end, units),
                        reinterpret_cast<Line*>(space + lines)});
          };
          slices > 1 ? run.parallel(slices, run_slice) : run_slice(0, own);
        };
        (run_phase(phases), ...);
      }
    });
  }

 private:
  static constexpr Index kFewSequences = 16, kLeastUnits = 96;  // for each thread
};

}  // namespace demitasse
