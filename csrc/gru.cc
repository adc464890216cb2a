// The GRU over whole sequences, and its gradient. The formulas are in ops/gru.py.
#include "recurrence.h"

namespace demitasse {
namespace {

struct GruBase : Recurrence {
  bool update_keeps;
  Index at_u, at_r, at_c;  // the first column of each gate
  Buffer<const float> gate_weight, candidate_weight;
  Index between;  // a row for each sequence, on one side of the candidate's product

  explicit GruBase(const Arguments& arguments)
      : Recurrence(arguments),
        update_keeps(arguments.flag("update_keeps")),
        at_u(arguments.number("update_place", 0, 1) * units),
        at_r(units - at_u),
        at_c(2 * units),
        gate_weight(weights(arguments, "gate_weight", 2)),
        candidate_weight(weights(arguments, "candidate_weight", 1)),
        between(shared.take(ragged.count * units)) {}
};

struct Gru : GruBase {
  Buffer<const float> input;
  Buffer<float> hidden, gates;

  explicit Gru(const Arguments& arguments)
      : GruBase(arguments),
        input(by_row<const float>(arguments, "input", 3)),
        hidden(by_row<float>(arguments, "hidden")),
        gates(by_row<float>(arguments, "gates", 3)) {}

  const float* states(const Run& run, const Front& front) const { return front.time ? run[hidden] : run[first_hidden]; }

  HOT void open_gates(const Run& run, const Front& front, const Sequence& s) const {
    const float *x = run[input] + front.row(s) * 3 * units, *before = states(run, front) + front.earlier(s) * units;
    float *z = run[gates] + front.row(s) * 3 * units, *reset = run.shared + between + s.number * units;
    front.each_vector([&](Lanes at) {
      const Vec u = gate(at(x + at_u) + at(z + at_u)), r = gate(at(x + at_r) + at(z + at_r));
      at.put(z + at_u, u), at.put(z + at_r, r), at.put(reset, r * at(before));
    });
  }

  HOT void mix(const Run& run, const Front& front, const Sequence& s) const {
    const float *x = run[input] + front.row(s) * 3 * units, *before = states(run, front) + front.earlier(s) * units;
    float *z = run[gates] + front.row(s) * 3 * units, *h = run[hidden] + front.row(s) * units;
    front.each_vector([&](Lanes at) {
      const Vec u = at(z + at_u), c = candidate(at(x + at_c) + at(z + at_c));
      at.put(z + at_c, c);
      at.put(h, update_keeps ? u * at(before) + (1 - u) * c : u * c + (1 - u) * at(before));
    });
  }

  bool run(const Run& run) const override {
    auto for_gates = [&](const Front& front) {
      for (Index block = 0; block < 2; ++block)
        times(front, states(run, front), run[gate_weight] + block * block_size(), run[gates] + block * units, false,
              [&](const Sequence& s) { return Line{front.earlier(s) * units, front.row(s) * 3 * units}; });
      for (const Sequence& s : front) open_gates(run, front, s);
    };
    auto for_candidate = [&](const Front& front) {
      times(front, run.shared + between, run[candidate_weight], run[gates] + at_c, false,
            [&](const Sequence& s) { return Line{s.number * units, front.row(s) * 3 * units}; });
      for (const Sequence& s : front) mix(run, front, s);
    };
    walk(run, false, for_gates, for_candidate);
    return true;
  }
};

// The gradient of the first state carries that of each later state on the way back. The weights are transposed.
struct GruGradient : GruBase {
  Buffer<const float> hidden, gates, seeds;
  Buffer<float> for_input, earlier, reset, for_hidden;

  explicit GruGradient(const Arguments& arguments)
      : GruBase(arguments),
        hidden(by_row<const float>(arguments, "hidden")),
        gates(by_row<const float>(arguments, "gates", 3)),
        seeds(by_row<const float>(arguments, "seeds")),
        for_input(by_row<float>(arguments, "for_input", 3)),
        earlier(by_row<float>(arguments, "earlier")),
        reset(by_row<float>(arguments, "reset")),
        for_hidden(by_sequence<float>(arguments, "for_hidden")) {}

  HOT void unmix(const Run& run, const Front& front, const Sequence& s) const {
    const Index here = front.row(s) * units;
    const float *z = run[gates] + 3 * here, *seed = run[seeds] + here;
    const float* before = (front.time ? run[hidden] : run[first_hidden]) + front.earlier(s) * units;
    float *dx = run[for_input] + 3 * here, *carry = run[for_hidden] + s.number * units, *copy = run[earlier] + here;
    front.each_vector([&](Lanes at) {
      const Vec u = at(z + at_u), c = at(z + at_c), h = at(before), dh = at(carry) + at(seed);
      at.put(dx + at_u, dh * (update_keeps ? h - c : c - h) * gate.slope(u));
      at.put(dx + at_c, dh * (update_keeps ? 1 - u : u) * candidate.slope(c));
      at.put(carry, dh * (update_keeps ? u : 1 - u)), at.put(copy, h);
    });
  }

  HOT void unreset(const Run& run, const Front& front, const Sequence& s) const {
    const Index here = front.row(s) * units;
    const float *z = run[gates] + 3 * here, *before = run[earlier] + here;
    const float* for_reset = run.shared + between + s.number * units;
    float *dx = run[for_input] + 3 * here, *carry = run[for_hidden] + s.number * units, *kept = run[reset] + here;
    front.each_vector([&](Lanes at) {
      const Vec r = at(z + at_r), h = at(before), g = at(for_reset);
      at.put(dx + at_r, g * h * gate.slope(r)), at.add(carry, g * r), at.put(kept, r * h);
    });
  }

  bool run(const Run& run) const override {
    fill(run[for_hidden], ragged.count * units, 0);
    auto back = [&](const Front& front, Index column, const float* block, float* to, bool add) {
      times(front, run[for_input] + column, block, to, add,
            [&](const Sequence& s) { return Line{front.row(s) * 3 * units, s.number * units}; });
    };
    auto through_mix = [&](const Front& front) {
      for (const Sequence& s : front) unmix(run, front, s);
    };
    auto through_candidate = [&](const Front& front) {
      back(front, at_c, run[candidate_weight], run.shared + between, false);
      for (const Sequence& s : front) unreset(run, front, s);
    };
    auto through_gates = [&](const Front& front) {
      for (Index block = 0; block < 2; ++block)
        back(front, block * units, run[gate_weight] + block * block_size(), run[for_hidden], true);
    };
    walk(run, true, through_mix, through_candidate, through_gates);
    return true;
  }
};

Register<Gru> gru("gru");
Register<GruGradient> gru_gradient("gru_gradient");

}  // namespace
}  // namespace demitasse
