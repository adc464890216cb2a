// Convolution with one filter a channel. Weights and their gradient are [tap][channel].
#include "stencil.h"

namespace demitasse {
namespace {

struct Depthwise : Stencil {
  Buffer<const float> weights;

  explicit Depthwise(const Arguments& arguments)
      : Stencil(arguments), weights(arguments.buffer<const float>("weights", window.taps() * channels)) {}

  HOT void make(const Run& run, const Band& band, const float* input, float*) const override {
    const float* filters = run[weights];
    float* results = run[output] + band.first * output.pitch;
    each_group(band, [&, pitch = output.pitch](const auto& taps, const Group& group, Index c, Index lanes) {
      Vec sums[kGroup] = {};
      for (const Gather::Tap& tap : taps) {
        const Vec weight = load(filters + tap.number * channels + c, lanes);
        UNROLL for (int i = 0; i < kGroup; ++i) sums[i] += weight * load(input + group[i].from + tap.from + c, lanes);
      }
      UNROLL for (int i = 0; i < kGroup; ++i) store(results + group[i].to * pitch + c, sums[i], lanes);
    });
  }
};

struct DepthwiseWeightGradient : Kernel {
  static constexpr int kTaps = 9;  // summed at once
  Window window;
  Index channels, pitch;
  Formula source, gradient;
  Gather gather;
  Split bands;
  Buffer<float> output;
  Index sums, staged, staged_gradient;

  explicit DepthwiseWeightGradient(const Arguments& arguments)
      : window(arguments),
        channels(window.in_channels),
        pitch(round_up(channels, kLanes)),
        source(Formula::source(arguments.part("source"), window.in_pixels(), channels, *this)),
        gradient(Formula::source(arguments.part("gradient"), window.out_pixels(), channels, *this)),
        gather(window, false, Stencil::band_pixels(window, false), false),
        bands(gather.bands(), window.in_pixels() * channels / kLeastTask),
        output(arguments.buffer<float>("output", window.taps() * channels)),
        sums(shared.take(product({bands.parts, window.taps(), pitch}))),
        staged(own.take(gather.staged_floats())),
        staged_gradient(own.take(gather.most_pixels() * channels)) {
    require(window.out_channels == channels, "the channels differ");
  }

  HOT void add_band(Index pixels, const float* input, const float* dy, float* totals) const {
    const Gather::Phase& phase = gather.phases[0];
    for (Index first = 0; first < window.taps(); first += kTaps) {
      const Index count = std::min<Index>(kTaps, window.taps() - first);
      Index offsets[kTaps];
      UNROLL for (int t = 0; t < kTaps; ++t) offsets[t] = phase.taps[first + std::min<Index>(t, count - 1)].from;
      for (Index c = 0; c < channels; c += kLanes) {
        Vec products[kTaps] = {};
        for (Index p = 0; p < pixels; ++p) {
          const Vec value = load(dy + p * channels + c);
          UNROLL for (int t = 0; t < kTaps; ++t) products[t] +=
              value * load(input + phase.pixels[p].from + c + offsets[t]);
        }
        UNROLL for (int t = 0; t < kTaps; ++t) {
          float* total = totals + (first + t) * pitch + c;
          if (t < count) store(total, load(total) + products[t]);
        }
      }
    }
  }

  bool run(const Run& run) const override {
    const Index part_size = window.taps() * pitch;
    run.parallel(bands.parts, [&](Index part, float* own) {
      Formula::Cursor read(source, run, own), read_gradient(gradient, run, own);
      float* totals = run.shared + sums + part * part_size;
      fill(totals, part_size, 0);
      for (Index number = bands.begin(part); number < bands.end(part); ++number) {
        const Band band = gather.band(number);
        read_gradient(band.first, band.pixels, own + staged_gradient);
        add_band(band.pixels, gather.stage(band, read, nullptr, 0, own + staged), own + staged_gradient, totals);
      }
    });
    for (Index tap = 0; tap < window.taps(); ++tap)
      for (Index c = 0; c < channels; c += kLanes) {
        Vec total{};
        for (Index part = 0; part < bands.parts; ++part)
          total += load(run.shared + sums + part * part_size + tap * pitch + c);
        store(run[output] + tap * channels + c, total, channels - c);
      }
    return true;
  }
};

Register<Depthwise> depthwise("depthwise");
Register<DepthwiseWeightGradient> depthwise_weight_gradient("depthwise_weight_gradient");

}  // namespace
}  // namespace demitasse
