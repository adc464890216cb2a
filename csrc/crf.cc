// Linear-chain conditional random fields, in double precision. The formulas are in ops/crf.py.
#include <cmath>

#include "ragged.h"

namespace demitasse {
namespace {

constexpr Index kLeastPairs = 4 * kLeastTask;  // of tags, that are worth a task

// Work space comes in floats.
template <class T>
T* as(float* space) {
  return reinterpret_cast<T*>(space);
}

// log(sum(exp(term(i)))), without overflow.
template <class Term>
double log_total(Index count, Term term) {
  double top = -HUGE_VAL, total = 0;
  for (Index i = 0; i < count; ++i) top = std::max<double>(top, term(i));
  if (!std::isfinite(top)) top = 0;
  for (Index i = 0; i < count; ++i) total += std::exp(term(i) - top);
  return top + std::log(total);
}

// A term's share of such a total, or 0 where no path leads.
double share(double term, double total) { return total == -HUGE_VAL ? 0 : std::exp(term - total); }

struct Chain : Kernel {
  Ragged ragged;
  Index tags;
  Buffer<const float> scores, start, end, transitions;
  Split split;

  explicit Chain(const Arguments& arguments)
      : ragged(arguments),
        tags(arguments.number("tags", 1, 1 << 20)),
        scores(arguments.buffer<const float>("scores", product({ragged.rows, tags}))),
        start(arguments.buffer<const float>("start", tags)),
        end(arguments.buffer<const float>("end", tags)),
        transitions(arguments.buffer<const float>("transitions", tags * tags)),
        split(ragged.count, std::min(16.0, 1.0 * ragged.rows * tags * tags / kLeastPairs)) {}
};

// A step of the forward pass is a product with exp(transitions), so it takes few logarithms. The gradient goes back
// through the same steps.
template <bool kGradient>
struct CrfLoss : Chain {
  static constexpr double kLeastSum = 1e-200;  // a smaller one may have lost terms to underflow
  Buffer<const Index> labels;
  Buffer<const float> seeds;
  Buffer<float> losses, for_scores, for_start, for_end, for_transitions;
  Index factors, arrivals, weights, sums, used, totals = 0;

  explicit CrfLoss(const Arguments& arguments)
      : Chain(arguments),
        labels(arguments.buffer<const Index>("labels", ragged.rows)),
        factors(shared.take(2 * tags * tags)),
        arrivals(shared.take(2 * ragged.rows * tags)),
        weights(own.take(2 * tags)),
        sums(own.take(2 * tags)),
        used(own.take(4 * tags)) {
    if (!kGradient) {
      losses = arguments.buffer<float>("output", ragged.count);
      return;
    }
    seeds = arguments.buffer<const float>("seeds", ragged.count);
    for_scores = arguments.buffer<float>("for_scores", ragged.rows * tags);
    for_start = arguments.buffer<float>("for_start", tags);
    for_end = arguments.buffer<float>("for_end", tags);
    for_transitions = arguments.buffer<float>("for_transitions", tags * tags);
    totals = shared.take(2 * split.parts * part_size());
  }

  // A part's sums for the transitions, the start and the end.
  Index part_size() const { return (tags + 2) * tags; }
  Index label(const Run& run, Index row) const { return std::clamp(Index{run[labels][row]}, Index{0}, tags - 1); }

  // The log of the weight of all paths that end in a tag at a row. An arrival is that without the row's own score.
  double reach(const Run& run, Index row, Index tag) const {
    return as<double>(run.shared + arrivals)[row * tags + tag] + run[scores][row * tags + tag];
  }

  // Fills the work space with each tag's weight at a row, relative to the greatest, whose log is returned; and with
  // what these send to each tag of the next row.
  HOT double spread(const Run& run, Index row, float* own) const {
    double *weight = as<double>(own + weights), *sum = as<double>(own + sums), top = -HUGE_VAL;
    for (Index a = 0; a < tags; ++a) top = std::max(top, reach(run, row, a));
    std::fill_n(sum, tags, 0.0);
    for (Index a = 0; a < tags; ++a) {
      const double w = weight[a] = std::exp(reach(run, row, a) - top),
                   *factor = as<double>(run.shared + factors) + a * tags;
      for (Index b = 0; b < tags; ++b) sum[b] += w * factor[b];
    }
    return top;
  }

  // Returns the log of the weight of all paths.
  double forward(const Run& run, const Sequence& s, double highest, float* own) const {
    double *arrival = as<double>(run.shared + arrivals), *sum = as<double>(own + sums);
    const Index last = s.start + s.length - 1;
    std::copy_n(run[start], tags, arrival + s.start * tags);
    for (Index row = s.start; row < last; ++row) {
      const double top = spread(run, row, own);
      for (Index b = 0; b < tags; ++b)
        arrival[(row + 1) * tags + b] =
            sum[b] > kLeastSum
                ? top + highest + std::log(sum[b])
                : log_total(tags, [&](Index a) { return reach(run, row, a) + run[transitions][a * tags + b]; });
    }
    return log_total(tags, [&](Index tag) { return reach(run, last, tag) + run[end][tag]; });
  }

  double labels_score(const Run& run, const Sequence& s) const {
    const Index last = s.start + s.length - 1;
    double score = double{run[start][label(run, s.start)]} + run[end][label(run, last)];
    for (Index row = s.start; row <= last; ++row) score += run[scores][row * tags + label(run, row)];
    for (Index row = s.start; row < last; ++row)
      score += run[transitions][label(run, row) * tags + label(run, row + 1)];
    return score;
  }

  // From how often paths use each tag at the next row, to how often at this one, and each pair of them.
  HOT void step_back(const Run& run, Index row, const double* next, double* here, double* pairs, float* own) const {
    spread(run, row, own);
    double *weight = as<double>(own + weights), *ratio = as<double>(own + sums);
    std::fill_n(here, tags, 0.0);
    for (Index b = 0; b < tags; ++b) {
      const bool exact = ratio[b] > kLeastSum;
      ratio[b] = exact ? next[b] / ratio[b] : 0;
      for (Index a = 0; a < tags && !exact; ++a) {
        const double total = as<double>(run.shared + arrivals)[(row + 1) * tags + b];
        const double pair = next[b] * share(reach(run, row, a) + run[transitions][a * tags + b], total);
        here[a] += pair, pairs[a * tags + b] += pair;
      }
    }
    for (Index a = 0; a < tags; ++a) {
      const double w = weight[a], *factor = as<double>(run.shared + factors) + a * tags;
      double total = here[a];
      for (Index b = 0; b < tags; ++b) {
        const double pair = w * factor[b] * ratio[b];
        total += pair, pairs[a * tags + b] += pair;
      }
      here[a] = total;
    }
  }

  void backward(const Run& run, const Sequence& s, double total, double* pairs, float* own) const {
    const Index last = s.start + s.length - 1;
    const double seed = run[seeds][s.number];
    double *here = as<double>(own + used), *next = here + tags, *starts = pairs + tags * tags, *ends = starts + tags;
    for (Index tag = 0; tag < tags; ++tag) here[tag] = seed * share(reach(run, last, tag) + run[end][tag], total);
    for (Index row = last; row >= s.start; --row) {
      const Index right = label(run, row);
      if (row < last) {
        std::swap(here, next);
        step_back(run, row, next, here, pairs, own);
        pairs[right * tags + label(run, row + 1)] -= seed;
      }
      for (Index tag = 0; tag < tags; ++tag) {
        const double gradient = here[tag] - (tag == right ? seed : 0);
        run[for_scores][row * tags + tag] = gradient;
        if (row == s.start) starts[tag] += gradient;
        if (row == last) ends[tag] += gradient;
      }
    }
  }

  bool run(const Run& run) const override {
    const auto sequences = ragged.read(run);
    const double highest = *std::max_element(run[transitions], run[transitions] + tags * tags);
    for (Index i = 0; i < tags * tags; ++i)
      as<double>(run.shared + factors)[i] = std::exp(run[transitions][i] - highest);
    double* all = as<double>(run.shared + totals);
    run.parallel(split.parts, [&](Index part, float* own) {
      if (kGradient) std::fill_n(all + part * part_size(), part_size(), 0.0);
      for (Index i = split.begin(part); i < split.end(part); ++i) {
        const Sequence& s = sequences[i];
        if (!kGradient) run[losses][i] = s.length ? forward(run, s, highest, own) - labels_score(run, s) : 0;
        if (kGradient && s.length) backward(run, s, forward(run, s, highest, own), all + part * part_size(), own);
      }
    });
    if (!kGradient) return true;
    for (Index part = 1; part < split.parts; ++part)
      for (Index i = 0; i < part_size(); ++i) all[i] += all[part * part_size() + i];
    std::copy_n(all, tags * tags, run[for_transitions]);
    std::copy_n(all + tags * tags, tags, run[for_start]);
    std::copy_n(all + (tags + 1) * tags, tags, run[for_end]);
    return true;
  }
};

struct Viterbi : Chain {
  Buffer<Index> output;
  Index origins, bests;

  explicit Viterbi(const Arguments& arguments)
      : Chain(arguments),
        output(arguments.buffer<Index>("output", ragged.rows)),
        origins(shared.take(ragged.rows * tags)),
        bests(own.take(4 * tags)) {}

  // The first of the greatest, or as in NumPy the first not-a-number.
  template <class Term>
  std::pair<Index, double> greatest(Term term) const {
    std::pair<Index, double> top{0, term(0)};
    for (Index i = 1; i < tags; ++i)
      if (const double value = term(i); !(value <= top.second) && !std::isnan(top.second)) top = {i, value};
    return top;
  }

  HOT void decode(const Run& run, const Sequence& s, float* own) const {
    double *best = as<double>(own + bests), *next = best + tags;
    auto* origin = as<std::int32_t>(run.shared + origins);
    const float *x = run[scores], *pairs = run[transitions];
    const Index last = s.start + s.length - 1;
    for (Index tag = 0; tag < tags; ++tag) best[tag] = double{run[start][tag]} + x[s.start * tags + tag];
    for (Index row = s.start + 1; row <= last; ++row, std::swap(best, next))
      for (Index b = 0; b < tags; ++b) {
        const auto [from, score] = greatest([&](Index a) { return best[a] + pairs[a * tags + b]; });
        origin[row * tags + b] = from, next[b] = score + x[row * tags + b];
      }
    Index tag = run[output][last] = greatest([&](Index a) { return best[a] + run[end][a]; }).first;
    for (Index row = last; row > s.start; --row) run[output][row - 1] = tag = origin[row * tags + tag];
  }

  bool run(const Run& run) const override {
    const auto sequences = ragged.read(run);
    run.parallel(split.parts, [&](Index part, float* own) {
      for (Index i = split.begin(part); i < split.end(part); ++i)
        if (sequences[i].length) decode(run, sequences[i], own);
    });
    return true;
  }
};

Register<CrfLoss<false>> crf_loss("crf_loss");
Register<CrfLoss<true>> crf_loss_gradient("crf_loss_gradient");
Register<Viterbi> viterbi("viterbi");

}  // namespace
}  // namespace demitasse
