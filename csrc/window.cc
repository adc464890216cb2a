#include "window.h"

namespace demitasse {
namespace {

constexpr Index kLargestOffset = (Index{1} << 31) - 1;
constexpr Index kImagesOfATile = 8;

Axis read_axis(const Arguments& arguments, const std::string& name) {
  const auto& n = arguments.list(name, 6, 0, 1 << 28);
  require(n[0] && n[1] && n[2] && n[3] && n[4], name + " has a size of 0");
  require(product({n[2], n[4]}) <= 1 << 28 && product({n[1], n[3]}) <= 1 << 29, name + " is too large");
  return {n[0], n[1], n[2], n[3], n[4], n[5]};
}

}  // namespace

Window::Window(const Arguments& arguments)
    : batch(arguments.number("batch")),
      in_channels(arguments.number("in_channels")),
      out_channels(arguments.number("out_channels")),
      rows(read_axis(arguments, "rows")),
      columns(read_axis(arguments, "columns")) {
  product({in_pixels(), in_channels}), product({out_pixels(), out_channels});
  require(product({taps(), std::max(in_channels, out_channels)}) <= 1 << 26, "the window is too large");
}

Gather::Line::Line(const Axis& axis, bool backward)
    : from(backward ? axis.out : axis.in),
      to(backward ? axis.in : axis.out),
      from_step(backward ? 1 : axis.stride),
      to_step(backward ? axis.stride : 1),
      steps(divide_up(to, to_step)) {
  for (Index first = 0; first < std::min(to_step, to); ++first)
    lanes.push_back({{}, first, 0, divide_up(to - first, to_step)});
  for (Index tap = 0; tap < axis.taps; ++tap) {
    const Index reach = tap * axis.dilation - axis.padding;
    const Index first = (reach % to_step + to_step) % to_step;
    if (first >= to) continue;
    const Index offset = backward ? (first - reach) / to_step : reach;
    lanes[first].taps.emplace_back(tap, offset);
    low = std::min(low, offset), high = std::max(high, offset);
  }
}

std::vector<Gather::Lane> Gather::Line::without_padding() const {
  std::vector<Lane> split;
  for (const Lane& lane : lanes)
    for (Index i = lane.begin; i < lane.end; ++i) {
      Lane one{{}, lane.first, i, i + 1};
      for (auto [tap, offset] : lane.taps)
        if (0 <= i * from_step + offset && i * from_step + offset < from) one.taps.emplace_back(tap, offset);
      if (i > lane.begin && split.back().taps == one.taps)
        ++split.back().end;
      else
        split.push_back(one);
    }
  return split;
}

// A border pixel is alone in its phase, so a band needs several whole images to fill a register tile.
bool Gather::drop_padding_taps() {
  if (batch_ < 2 * kImagesOfATile || rows_.to * columns_.to > 256) return false;
  auto reads = [](const std::vector<Lane>& lanes) {
    double total = 0;
    for (const Lane& lane : lanes) total += lane.taps.size() * (lane.end - lane.begin);
    return total;
  };
  const auto rows = rows_.without_padding(), columns = columns_.without_padding();
  if (reads(rows) * reads(columns) > 0.75 * reads(rows_.lanes) * reads(columns_.lanes)) return false;
  rows_.lanes = rows, columns_.lanes = columns;
  return true;
}

Gather::Gather(const Window& window, bool backward, Index band_pixels, bool plain, bool skip_padding)
    : backward_(backward),
      rows_(window.rows, backward),
      columns_(window.columns, backward),
      batch_(window.batch),
      channels_(backward ? window.out_channels : window.in_channels) {
  Index wanted_steps = std::max<Index>(1, band_pixels / (rows_.to_step * columns_.to));
  if (skip_padding && drop_padding_taps()) wanted_steps = std::max(wanted_steps, kImagesOfATile * rows_.steps);
  steps_ = divide_up(rows_.steps, divide_up(rows_.steps, wanted_steps));
  images_ = divide_up(batch_, divide_up(batch_, std::max<Index>(1, wanted_steps / rows_.steps)));
  auto inside = [](const Line& line) { return line.low == 0 && line.span(line.steps) <= line.from; };
  in_place_ = plain && inside(rows_) && inside(columns_);
  height_ = in_place_ ? rows_.from : rows_.span(steps_);
  width_ = in_place_ ? columns_.from : std::max(columns_.span(columns_.steps), columns_.from - columns_.low);
  require(product({images_, height_, width_, channels_}) <= kLargestOffset &&
              product({most_pixels(), window.in_channels + window.out_channels}) <= kLargestOffset &&
              product({window.rows.in + height_, window.columns.in + width_}) <= kLargestOffset / 2,
          "the image is too large");
  for (const Lane& rows : rows_.lanes)
    for (const Lane& columns : columns_.lanes) add_phase(rows, columns, window.columns.taps);
}

void Gather::add_phase(const Lane& rows, const Lane& columns, Index taps_a_row) {
  using Offset = std::int32_t;
  Phase& phase = phases.emplace_back();
  for (auto [row_tap, down] : rows.taps)
    for (auto [column_tap, right] : columns.taps)
      phase.taps.push_back({Offset(((down - rows_.low) * width_ + right - columns_.low) * channels_),
                            Offset(row_tap * taps_a_row + column_tap), Offset(down * columns_.from + right)});
  for (Index image = 0; image < images_; ++image)
    for (Index i = rows.begin; i < std::min(rows.end, steps_); ++i)
      for (Index j = columns.begin; j < columns.end; ++j) {
        const Index row = rows.first + i * rows_.to_step, column = columns.first + j * columns_.to_step;
        const Index down = i * rows_.from_step, right = j * columns_.from_step;
        phase.pixels.push_back({Offset(((image * height_ + down) * width_ + right) * channels_),
                                Offset((image * rows_.to + row) * columns_.to + column),
                                Offset(backward_ ? row * columns_.to + column : down * columns_.from + right)});
      }
}

Index Gather::Phase::count(const Band& band) const {
  return std::partition_point(pixels.begin(), pixels.end(), [&](const Pixel& p) { return p.to < band.pixels; }) -
         pixels.begin();
}

Band Gather::band(Index number) const {
  const Index an_image = divide_up(rows_.steps, steps_);
  const Index image = number / an_image * images_, images = std::min(images_, batch_ - image);
  const Index step = number % an_image * steps_, steps = std::min(steps_, rows_.steps - step);
  const Index row = step * rows_.to_step, rows = std::min(steps * rows_.to_step, rows_.to - row);
  return {image, images, step, steps, (image * rows_.to + row) * columns_.to, images * rows * columns_.to};
}

Index Gather::position(const Band& band) const {
  return band.step * (backward_ ? rows_.to_step * columns_.to : rows_.from_step * columns_.from);
}

const float* Gather::stage(const Band& band, Formula::Cursor& source, const float* plain, float padding,
                           float* staged) const {
  const Index top = band.step * rows_.from_step + rows_.low, pitch = width_ * channels_;
  if (in_place_) return plain + (band.image * rows_.from + top) * pitch;
  const Index left = -columns_.low * channels_, length = columns_.from * channels_;
  if (length == pitch && top == 0 && height_ == rows_.from) {  // whole images with no padding are one run
    source(band.image * height_ * width_, band.images * height_ * width_, staged);
    return staged;
  }
  for (Index image = 0; image < band.images; ++image)
    for (Index i = 0; i < rows_.span(band.steps); ++i) {
      float* row = staged + (image * height_ + i) * pitch;
      if (top + i < 0 || top + i >= rows_.from) {
        fill(row, pitch, padding);
        continue;
      }
      fill(row, left, padding);
      source(((band.image + image) * rows_.from + top + i) * columns_.from, columns_.from, row + left);
      fill(row + left + length, pitch - left - length, padding);
    }
  return staged;
}

}  // namespace demitasse
