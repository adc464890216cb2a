// The LSTM over whole sequences, and its gradient. The formulas are in ops/lstm.py.
#include "recurrence.h"

namespace demitasse {
namespace {

struct LstmBase : Recurrence {
  Activation squash;
  Index at_i, at_f, at_g, at_o;  // the first column of each gate
  Buffer<const float> weight, first_cell, peepholes;

  explicit LstmBase(const Arguments& arguments)
      : Recurrence(arguments),
        squash(arguments, "squash"),
        weight(weights(arguments, "weight", 4)),
        first_cell(by_sequence<const float>(arguments, "first_cell")),
        peepholes(arguments.optional<const float>("peepholes", 3 * units)) {
    const auto& places = arguments.list("places", 4, 0, 3);
    at_i = places[0] * units, at_f = places[1] * units, at_g = places[2] * units, at_o = places[3] * units;
  }
};

struct Lstm : LstmBase {
  Buffer<const float> input;
  Buffer<float> hidden, cell, gates;

  explicit Lstm(const Arguments& arguments)
      : LstmBase(arguments),
        input(by_row<const float>(arguments, "input", 4)),
        hidden(by_row<float>(arguments, "hidden")),
        cell(by_row<float>(arguments, "cell")),
        gates(by_row<float>(arguments, "gates", 4)) {}

  // In three passes, since one chain of five activations is too long for the CPU to overlap with the next.
  HOT void activate(const Run& run, const Front& front, const Sequence& s) const {
    const Index row = front.row(s);
    const float *x = run[input] + row * 4 * units, *peep = run[peepholes];
    const float* before = (front.time ? run[cell] : run[first_cell]) + front.earlier(s) * units;
    float *z = run[gates] + row * 4 * units, *c = run[cell] + row * units, *h = run[hidden] + row * units;
    auto open = [&](Lanes at, Index column, Index peephole, const float* seen) {
      const Vec sum = at(x + column) + at(z + column);
      const Vec value = gate(peep ? sum + at(peep + peephole * units) * at(seen) : sum);
      at.put(z + column, value);
      return value;
    };
    front.each_vector([&](Lanes at) { open(at, at_i, 0, before), open(at, at_f, 1, before); });
    front.each_vector([&](Lanes at) {
      const Vec g = candidate(at(x + at_g) + at(z + at_g));
      at.put(z + at_g, g);
      at.put(c, at(z + at_f) * at(before) + at(z + at_i) * g);
    });
    front.each_vector([&](Lanes at) { at.put(h, open(at, at_o, 2, c) * squash(at(c))); });
  }

  bool run(const Run& run) const override {
    walk(run, false, [&](const Front& front) {
      for (Index block = 0; block < 4; ++block)
        times(front, front.time ? run[hidden] : run[first_hidden], run[weight] + block * block_size(),
              run[gates] + block * units, false,
              [&](const Sequence& s) { return Line{front.earlier(s) * units, front.row(s) * 4 * units}; });
      for (const Sequence& s : front) activate(run, front, s);
    });
    return true;
  }
};

// The gradients of the first states carry those of each later state on the way back. `weight` is transposed.
struct LstmGradient : LstmBase {
  Buffer<const float> hidden, cell, gates, hidden_seeds, cell_seeds;
  Buffer<float> for_input, earlier, for_hidden, for_cell, shares;

  explicit LstmGradient(const Arguments& arguments)
      : LstmBase(arguments),
        hidden(by_row<const float>(arguments, "hidden")),
        cell(by_row<const float>(arguments, "cell")),
        gates(by_row<const float>(arguments, "gates", 4)),
        hidden_seeds(by_row<const float>(arguments, "hidden_seeds")),
        cell_seeds(arguments.optional<const float>("cell_seeds", ragged.rows * units)),
        for_input(by_row<float>(arguments, "for_input", 4)),
        earlier(by_row<float>(arguments, "earlier")),
        for_hidden(by_sequence<float>(arguments, "for_hidden")),
        for_cell(by_sequence<float>(arguments, "for_cell")) {
    if (peepholes) shares = by_sequence<float>(arguments, "shares", 3);
  }

  HOT void differentiate(const Run& run, const Front& front, const Sequence& s) const {
    const Index here = front.row(s) * units, there = front.earlier(s) * units, own = s.number * units;
    const float *z = run[gates] + 4 * here, *peep = run[peepholes], *cells = run[cell] + here;
    const float* before = (front.time ? run[cell] : run[first_cell]) + there;
    const float* h = (front.time ? run[hidden] : run[first_hidden]) + there;
    const float *seeds = run[hidden_seeds] + here, *more = cell_seeds ? run[cell_seeds] + here : nullptr;
    float *dx = run[for_input] + 4 * here, *carry_h = run[for_hidden] + own, *carry_c = run[for_cell] + own;
    float *share = peep ? run[shares] + 3 * own : nullptr, *copy = run[earlier] + here;
    front.each_vector([&](Lanes at) {
      const Vec i = at(z + at_i), f = at(z + at_f), g = at(z + at_g), o = at(z + at_o);
      const Vec squashed = squash(at(cells)), dh = at(carry_h) + at(seeds), d_o = dh * squashed * gate.slope(o);
      Vec dc = at(carry_c) + dh * o * squash.slope(squashed);
      if (more) dc += at(more);
      if (peep) dc += d_o * at(peep + 2 * units);
      const Vec di = dc * g * gate.slope(i), df = dc * at(before) * gate.slope(f);
      at.put(dx + at_i, di), at.put(dx + at_f, df), at.put(dx + at_o, d_o);
      at.put(dx + at_g, dc * i * candidate.slope(g));
      at.put(carry_c, peep ? dc * f + di * at(peep) + df * at(peep + units) : dc * f);
      at.put(copy, at(h));
      if (!peep) return;
      at.add(share, di * at(before)), at.add(share + units, df * at(before));
      at.add(share + 2 * units, d_o * at(cells));
    });
  }

  bool run(const Run& run) const override {
    fill(run[for_hidden], ragged.count * units, 0), fill(run[for_cell], ragged.count * units, 0);
    if (shares) fill(run[shares], ragged.count * 3 * units, 0);
    auto through_gates = [&](const Front& front) {
      for (const Sequence& s : front) differentiate(run, front, s);
    };
    auto through_weight = [&](const Front& front) {
      for (Index block = 0; block < 4; ++block)
        times(front, run[for_input] + block * units, run[weight] + block * block_size(), run[for_hidden], block > 0,
              [&](const Sequence& s) { return Line{front.row(s) * 4 * units, s.number * units}; });
    };
    walk(run, true, through_gates, through_weight);
    return true;
  }
};

Register<Lstm> lstm("lstm");
Register<LstmGradient> lstm_gradient("lstm_gradient");

}  // namespace
}  // namespace demitasse
