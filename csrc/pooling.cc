// Pooling. A maximum's position is row * width + column in its image, or -1 if its window is all -inf.
#include <cmath>

#include "stencil.h"

namespace demitasse {
namespace {

// An average is this sum and a factor in the sink.
struct SumPool : Stencil {
  using Stencil::Stencil;

  // With few channels, as in response normalisation, vectors run along a whole row.
  void along_rows(const Band& band, const float* input, float* results) const {
    const Gather::Phase& phase = gather.phases[0];
    const Index width = backward ? window.columns.in : window.columns.out, length = width * channels;
    for (Index first = 0; first < band.pixels; first += width)
      for (Index i = 0; i < length; i += kLanes) {
        Vec sum{};
        for (const Gather::Tap& tap : phase.taps)
          sum += load(input + phase.pixels[first].from + tap.from + i, length - i);
        store(results + first * channels + i, sum, length - i);
      }
  }

  HOT void make(const Run& run, const Band& band, const float* input, float*) const override {
    float* results = run[output] + band.first * output.pitch;
    if (channels < kLanes && output.pitch == channels && window.rows.stride * window.columns.stride == 1)
      return along_rows(band, input, results);
    each_group(band, [&, pitch = output.pitch](const auto& taps, const Group& group, Index c, Index lanes) {
      Vec sums[kGroup] = {};
      for (const Gather::Tap& tap : taps) {
        UNROLL for (int i = 0; i < kGroup; ++i) sums[i] += load(input + group[i].from + tap.from + c, lanes);
      }
      UNROLL for (int i = 0; i < kGroup; ++i) store(results + group[i].to * pitch + c, sums[i], lanes);
    });
  }
};

// The first maximum wins, and not-a-number beats every number.
struct MaxPool : Stencil {
  Buffer<float> positions;  // 32-bit integers

  explicit MaxPool(const Arguments& arguments)
      : Stencil(arguments), positions(arguments.optional<float>("positions", to_pixels * channels)) {
    require(!backward, "max_pool only goes forward");
  }

  float padding() const override { return -INFINITY; }

  HOT void make(const Run& run, const Band& band, const float* input, float*) const override {
    float* results = run[output] + band.first * output.pitch;
    float* chosen = positions ? run[positions] + band.first * channels : nullptr;
    const std::uint32_t origin = gather.position(band);
    each_group(band, [&, pitch = output.pitch](const auto& taps, const Group& group, Index c, Index lanes) {
      Vec best[kGroup];
      Bits choice[kGroup];
      UNROLL for (int i = 0; i < kGroup; ++i) best[i] = splat(-INFINITY), choice[i] = Bits{};
      for (const Gather::Tap& tap : taps) {
        const Bits position = Bits{} + std::uint32_t(tap.position);
        UNROLL for (int i = 0; i < kGroup; ++i) {
          const Vec value = load(input + group[i].from + tap.from + c, lanes);
          const Ints better = ~(value <= best[i]) & (best[i] == best[i]);
          best[i] = better ? value : best[i], choice[i] = better ? position : choice[i];
        }
      }
      UNROLL for (int i = 0; i < kGroup; ++i) {
        store(results + group[i].to * pitch + c, best[i], lanes);
        const Bits position = best[i] == -INFINITY ? ~Bits{} : choice[i] + (origin + group[i].position);
        if (chosen) store(chosen + group[i].to * channels + c, (Vec)position, lanes);
      }
    });
  }
};

// Each input pixel collects the values of the windows that chose it. Positions are only compared, never followed.
struct MaxUnpool : Stencil {
  Formula positions;
  Index staged_positions;

  explicit MaxUnpool(const Arguments& arguments)
      : Stencil(arguments),
        positions(Formula::source(arguments.part("positions"), from_pixels, channels, *this)),
        staged_positions(own.take(gather.staged_floats())) {
    require(backward && positions.plain(), "max_unpool only goes backward, from stored positions");
  }

  HOT void make(const Run& run, const Band& band, const float* input, float* own) const override {
    Formula::Cursor read(positions, run, own);
    const float* chosen =
        gather.stage(band, read, run[positions.plain()], 0, own + staged_positions);  // padding's values are 0
    float* results = run[output] + band.first * output.pitch;
    const std::uint32_t origin = gather.position(band);
    each_group(band, [&, pitch = output.pitch](const auto& taps, const Group& group, Index c, Index lanes) {
      Vec sums[kGroup] = {};
      for (const Gather::Tap& tap : taps) {
        UNROLL for (int i = 0; i < kGroup; ++i) {
          const Index at = group[i].from + tap.from + c;
          sums[i] += (Bits)load(chosen + at, lanes) == origin + group[i].position ? load(input + at, lanes) : Vec{};
        }
      }
      UNROLL for (int i = 0; i < kGroup; ++i) store(results + group[i].to * pitch + c, sums[i], lanes);
    });
  }
};

Register<SumPool> sum_pool("sum_pool");
Register<MaxPool> max_pool("max_pool");
Register<MaxUnpool> max_unpool("max_unpool");

}  // namespace
}  // namespace demitasse
