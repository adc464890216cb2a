// Direct convolution with any stride, padding, dilation and groups. A matrix product is the case of 1x1 images.
#include <optional>

#include "gemm.h"
#include "window.h"

namespace demitasse {

template void multiply(Product, const Gather::Pixel*, Index);

namespace {

// Lays weights of any strides out as [group][panel][tap][depth][16], with zeros in the last panel's spare columns.
struct Pack : Kernel {
  Index groups, columns, taps, depth;
  std::vector<Index> strides;  // of the four above
  Buffer<const float> weights;
  Buffer<float> packed;

  explicit Pack(const Arguments& arguments) : strides(arguments.list("strides", 4, 0)) {
    const auto& sizes = arguments.list("sizes", 4, 1);
    groups = sizes[0], columns = sizes[1], taps = sizes[2], depth = sizes[3];
    Index last = 0;
    for (int i = 0; i < 4; ++i) last += product({sizes[i] - 1, strides[i]});
    weights = arguments.buffer<const float>("weights", last + 1);
    packed = arguments.buffer<float>("packed", product({groups, round_up(columns, kPanel), taps, depth}));
  }

  bool run(const Run& run) const override {
    const Index panels = divide_up(columns, kPanel), size = taps * depth * kPanel;
    const Split split(groups * panels, groups * panels * size / kLeastTask);
    run.parallel(split.parts, [&](Index part, float*) {
      for (Index i = split.begin(part); i < split.end(part); ++i) {
        const Index column = i % panels * kPanel;
        for (Index tap = 0; tap < taps; ++tap)
          pack_panel(run[weights] + i / panels * strides[0] + column * strides[1] + tap * strides[2], strides[1],
                     strides[3], columns - column, depth, run[packed] + i * size + tap * depth * kPanel);
      }
    });
    return true;
  }
};

// The channels of a window, by group. Tasks may share out the columns, in units as wide as the register tile.
struct Channels {
  Index groups, depth, columns;  // the last two are of one group

  Channels(const Arguments& arguments, Index from, Index to)
      : groups(arguments.number("groups")), depth(from / groups), columns(to / groups) {
    require(from % groups == 0 && to % groups == 0, "the groups do not divide the channels");
  }
  Index panels() const { return divide_up(columns, kPanel); }
  Index units() const { return groups * tiles_across(columns); }
  Index first_of(Index unit) const {
    return unit / tiles_across(columns) * columns + unit % tiles_across(columns) * kGemmColumns;
  }

  // Calls visit(group, first column in the group, number of columns) for a range of units.
  template <class Visit>
  void each(Index begin, Index end, Visit visit) const {
    const Index a_group = tiles_across(columns);
    while (begin < end) {
      const Index first = begin % a_group, count = std::min(end - begin, a_group - first);
      const Index column = first * kGemmColumns;
      visit(begin / a_group, column, first + count < a_group ? count * kGemmColumns : columns - column);
      begin += count;
    }
  }
};

// A band's pixels and results should stay in the second-level cache while the panels pass, and a small job should
// still have several bands.
Index band_pixels(const Window& window, Index pixels) {
  const Index fitting = 49152 / (window.in_channels + window.out_channels);
  return std::max<Index>(64, std::min({fitting, pixels / 16, Index{1024}}));
}

// The forward pass or, with `backward`, the gradient for the input.
struct Conv : Kernel {
  Window window;
  bool backward;
  Index from_channels, to_channels, pixels;
  Channels channels;
  Formula source;
  Gather gather;
  Index tasks;
  Split bands, units;
  Formula sink;
  Buffer<const float> packed;
  Output output;
  Epilogue epilogue;
  std::vector<std::vector<Step>> steps;  // of each phase
  Index staged;

  explicit Conv(const Arguments& arguments)
      : window(arguments),
        backward(arguments.flag("backward")),
        from_channels(backward ? window.out_channels : window.in_channels),
        to_channels(backward ? window.in_channels : window.out_channels),
        pixels(backward ? window.in_pixels() : window.out_pixels()),
        channels(arguments, from_channels, to_channels),
        source(Formula::source(arguments.part("source"), backward ? window.out_pixels() : window.in_pixels(),
                               from_channels, *this)),
        gather(window, backward, band_pixels(window, pixels), bool(source.plain()), true),
        // With a few pixels, fetching the weights takes as long as the products for 8.
        tasks(std::min(1e6, std::max(8.0, 1.0 * window.out_pixels()) * window.out_channels * window.taps() *
                                window.in_channels / channels.groups / kLeastProducts)),
        bands(gather.bands(), tasks),
        units(channels.units(), bands.parts >= 12 ? 1 : std::min<Index>(tasks, 16) / bands.parts),
        sink(Formula::sink(arguments.part("sink"), pixels, to_channels,
                           units.parts == 1 ? bands.parts : Split(pixels, pixels * to_channels / kLeastTask).parts,
                           *this)),
        packed(arguments.buffer<const float>("packed", product({channels.groups, channels.panels(), panel_size()}))),
        output(arguments.output(pixels, to_channels)),
        epilogue(sink, output),
        staged(own.take(gather.staged_floats())) {
    for (const Gather::Phase& phase : gather.phases) {
      auto& list = steps.emplace_back();
      for (const Gather::Tap& tap : phase.taps)
        for (std::int32_t c = 0; c < channels.depth; ++c)
          list.push_back({tap.from + c, std::int32_t((tap.number * channels.depth + c) * kPanel)});
    }
  }

  Index panel_size() const { return window.taps() * channels.depth * kPanel; }

  // Makes one of `shares` of the band's pixels.
  void make(const Run& run, const Band& band, const float* input, Index first_unit, Index end_unit, Index share,
            Index shares) const {
    const Epilogue::Bound finish(epilogue, run);
    channels.each(first_unit, end_unit, [&](Index group, Index column, Index columns) {
      const float* panels = run[packed] + (group * channels.panels() + column / kPanel) * panel_size();
      const Index channel = group * channels.columns + column;
      for (size_t i = 0; i < steps.size(); ++i) {
        const Index count = gather.phases[i].count(band), first = count * share / shares;
        multiply({input + group * channels.depth, panels, panel_size(), steps[i].data(), Index(steps[i].size()),
                  run[output] + band.first * output.pitch + channel, output.pitch, kPanel, columns, false,
                  channels.depth % kRun == 0, &finish, band.first, channel},
                 gather.phases[i].pixels.data() + first, count * (share + 1) / shares - first);
      }
    });
  }

  // Sharing out a band's columns and pixels changes no bit unless the sink sums, so it follows the number of threads.
  bool run(const Run& run) const override {
    // Three tasks on two threads take as long as four.
    const Index even = tasks < run.threads ? tasks : round_up(std::min<Index>(tasks, 4 * run.threads), run.threads);
    const Index wanted = sink.has_sums() ? 1 : divide_up(even, bands.parts);
    const Split slices(units.count, std::max(units.parts, wanted));
    const Index shares = sink.empty() ? std::clamp<Index>(wanted / slices.parts, 1, 1 + gather.most_pixels() / 16) : 1;
    const bool whole_pixels = slices.parts == 1, sinks_at_once = whole_pixels || !sink.has_sums();
    run.parallel(bands.parts * slices.parts * shares, [&](Index task, float* own) {
      const Index part = task / shares % bands.parts, slice = task / shares / bands.parts;
      const Index first = channels.first_of(slices.begin(slice)), end = channels.first_of(slices.end(slice));
      Formula::Cursor read(source, run, own);
      std::optional<Formula::Cursor> write;
      if (sinks_at_once) write.emplace(sink, run, own, part);
      for (Index number = bands.begin(part); number < bands.end(part); ++number) {
        const Band band = gather.band(number);
        const float* input = gather.stage(band, read, run[source.plain()], 0, own + staged);
        make(run, band, input, slices.begin(slice), slices.end(slice), task % shares, shares);
        if (whole_pixels)
          (*write)(band.first, band.pixels, nullptr, true);
        else if (sinks_at_once)
          write->run_columns(band.first, band.pixels, first, end - first);
      }
    });
    sinks_at_once ? sink.finish(run) : sink.run_alone(run);
    return true;
  }
};

// The same product with the tables swapped: a row is a tap and input channel, and a step is a pixel.
// The result is [out channel][tap][in channel of the group].
struct ConvWeightGradient : Kernel {
  struct Row {
    std::int32_t from, to;
  };
  Window window;
  Channels channels;
  Formula source, gradient;
  Gather gather;
  Buffer<float> output;
  std::vector<Row> rows;
  std::vector<Step> steps;
  Split bands, units;
  Index part_size, sums, staged, staged_gradient, panels;

  explicit ConvWeightGradient(const Arguments& arguments)
      : window(arguments),
        channels(arguments, window.in_channels, window.out_channels),
        source(Formula::source(arguments.part("source"), window.in_pixels(), window.in_channels, *this)),
        gradient(Formula::source(arguments.part("gradient"), window.out_pixels(), window.out_channels, *this)),
        gather(window, false, std::clamp<Index>(band_pixels(window, window.out_pixels()), 128, 256),
               bool(source.plain())),
        output(arguments.buffer<float>("output", product({window.out_channels, window.taps(), channels.depth}))) {
    for (const Gather::Tap& tap : gather.phases[0].taps)
      for (std::int32_t c = 0; c < channels.depth; ++c) rows.push_back({tap.from + c, std::int32_t(rows.size())});
    require(gather.most_pixels() < 1 << 26, "the image is too wide");
    for (const Gather::Pixel& pixel : gather.phases[0].pixels) steps.push_back({pixel.from, pixel.to * kPanel});
    part_size = product({channels.groups, channels.panels(), panel_size()});
    // Each part of the pixels has sums of its own, so large weights are shared out by column instead.
    const Index tasks = std::min(1e6, 1.0 * window.out_pixels() * part_size / kLeastProducts);
    bands = Split(gather.bands(), std::min({tasks, window.out_pixels() / 256, (Index{1} << 20) / part_size}));
    units = Split(channels.units(), bands.parts >= 8 ? 1 : std::min<Index>(tasks, 8) / bands.parts);
    sums = shared.take(product({bands.parts, part_size}));
    staged = own.take(gather.staged_floats());
    staged_gradient = own.take(gather.most_pixels() * window.out_channels);
    panels = own.take(gather.most_pixels() * round_up(kMostGemmVecs * kLanes, kPanel));
  }

  Index panel_size() const { return rows.size() * kPanel; }

  void add_band(Index pixels, const float* input, const float* dy, Index slice, float* totals, bool add,
                float* own) const {
    for (Index unit = units.begin(slice); unit < units.end(slice); ++unit)
      channels.each(unit, unit + 1, [&](Index group, Index column, Index columns) {
        // Columns past the group's end get sums too, which nothing reads.
        const Index width = round_up(columns, kLanes);
        const float* from = dy + group * channels.columns + column;
        for (Index n = 0; n < width; n += kLanes)
          for (Index p = 0; p < pixels; ++p)
            store(own + panels + (n / kPanel * pixels + p) * kPanel + n % kPanel,
                  load(from + p * window.out_channels + n));
        multiply(
            {input + group * channels.depth, own + panels, pixels * kPanel, steps.data(), pixels,
             totals + (group * channels.panels() + column / kPanel) * panel_size(), kPanel, panel_size(), width, add},
            rows.data(), rows.size());
      });
  }

  HOT void store_panel(const Run& run, Index panel) const {
    float* total = run.shared + sums + panel * panel_size();
    for (Index part = 1; part < bands.parts; ++part)
      for (Index i = 0; i < panel_size(); i += kLanes)
        store(total + i, load(total + i) + load(total + part * part_size + i));
    const Index column = panel % channels.panels() * kPanel, length = rows.size();
    float* to = run[output] + (panel / channels.panels() * channels.columns + column) * length;
    for (Index row = 0; row < length; row += kLanes)
      for (int v = 0; v < kPanel; v += kLanes) {
        Vec square[kLanes];
        UNROLL for (int n = 0; n < kLanes; ++n) square[n] = load(total + std::min(row + n, length - 1) * kPanel + v);
        transpose(square);
        for (int n = 0; n < kLanes && column + v + n < channels.columns; ++n)
          store(to + (v + n) * length + row, square[n], length - row);
      }
  }

  bool run(const Run& run) const override {
    run.parallel(bands.parts * units.parts, [&](Index task, float* own) {
      const Index part = task % bands.parts;
      Formula::Cursor read(source, run, own), read_gradient(gradient, run, own);
      for (Index number = bands.begin(part); number < bands.end(part); ++number) {
        const Band band = gather.band(number);
        read_gradient(band.first, band.pixels, own + staged_gradient);
        add_band(band.pixels, gather.stage(band, read, run[source.plain()], 0, own + staged), own + staged_gradient,
                 task / bands.parts, run.shared + sums + part * part_size, number > bands.begin(part), own);
      }
    });
    const Split split(channels.groups * channels.panels(), bands.parts * part_size / kLeastTask);
    run.parallel(split.parts, [&](Index part, float*) {
      for (Index panel = split.begin(part); panel < split.end(part); ++panel) store_panel(run, panel);
    });
    return true;
  }
};

Register<Pack> pack("pack");
Register<Conv> conv("conv");
Register<ConvWeightGradient> conv_weight_gradient("conv_weight_gradient");

}  // namespace
}  // namespace demitasse
