// Windows that keep channels apart: pooling and depthwise convolution. Vectors run along the channels.
#pragma once

#include "window.h"

namespace demitasse {

struct Stencil : Kernel {
  static constexpr int kGroup = 4;  // pixels made at once, to share each tap's loads and hide latency
  using Group = std::array<Gather::Pixel, kGroup>;

  Window window;
  bool backward;
  Index channels, from_pixels, to_pixels;
  Formula source;
  Gather gather;
  Split bands;
  Formula sink;
  Output output;
  Index staged;

  explicit Stencil(const Arguments& arguments)
      : window(arguments),
        backward(arguments.flag("backward")),
        channels(window.in_channels),
        from_pixels(backward ? window.out_pixels() : window.in_pixels()),
        to_pixels(backward ? window.in_pixels() : window.out_pixels()),
        source(Formula::source(arguments.part("source"), from_pixels, channels, *this)),
        gather(window, backward, band_pixels(window, backward), bool(source.plain())),
        bands(gather.bands(), window.in_pixels() * channels / kLeastTask),
        sink(Formula::sink(arguments.part("sink"), to_pixels, channels, bands.parts, *this)),
        output(arguments.output(to_pixels, channels)),
        staged(own.take(gather.staged_floats())) {
    require(window.out_channels == channels, "the channels differ");
  }

  // Bands of about 64 KB, but with enough rows that those shared with the next band are few.
  static Index band_pixels(const Window& window, bool backward) {
    const Index shrink = backward ? 1 : std::max<Index>(1, window.in_pixels() / window.out_pixels());
    const Index rows = window.rows.taps > window.rows.stride ? 4 : 1;
    return std::max(16384 / window.in_channels / shrink, rows * (backward ? window.columns.in : window.columns.out));
  }

  // Calls visit(taps, group, channel, channels left). A short last group repeats its last pixel.
  template <class Visit>
  void each_group(const Band& band, Visit visit) const {
    for (const Gather::Phase& phase : gather.phases)
      for (Index first = 0, count = phase.count(band); first < count; first += kGroup) {
        Group group;
        UNROLL for (int i = 0; i < kGroup; ++i) group[i] = phase.pixels[std::min(first + i, count - 1)];
        Index c = 0;
        for (; c + kLanes <= channels; c += kLanes) visit(phase.taps, group, c, kLanes);
        if (c < channels) visit(phase.taps, group, c, channels - c);
      }
  }

  // Fills the band's part of the output.
  virtual void make(const Run& run, const Band& band, const float* input, float* own) const = 0;
  virtual float padding() const { return 0; }

  bool run(const Run& run) const override {
    run.parallel(bands.parts, [&](Index part, float* own) {
      Formula::Cursor read(source, run, own), write(sink, run, own, part);
      for (Index number = bands.begin(part); number < bands.end(part); ++number) {
        const Band band = gather.band(number);
        make(run, band, gather.stage(band, read, run[source.plain()], padding(), own + staged), own);
        write(band.first, band.pixels, nullptr, true);
      }
    });
    sink.finish(run);
    return true;
  }
};

}  // namespace demitasse
