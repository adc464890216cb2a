// The geometry that convolution and pooling share. Tensors are [batch][height][width][channels].
// Every such kernel gathers: it stages a band of source rows with their padding, and then each destination pixel reads
// at fixed offsets, its taps, with no test for borders.
#pragma once

#include "formula.h"

namespace demitasse {

// Output position i reads inputs i * stride + tap * dilation - padding. What lies outside the input is padding.
struct Axis {
  Index in, out, taps, stride, dilation, padding;
};

struct Window {
  explicit Window(const Arguments& arguments);
  Index batch, in_channels, out_channels;
  Axis rows, columns;
  Index taps() const { return rows.taps * columns.taps; }
  Index in_pixels() const { return product({batch, rows.in, columns.in}); }
  Index out_pixels() const { return product({batch, rows.out, columns.out}); }
};

// The whole images, or the rows of one image, that a task makes at a time.
struct Band {
  Index image, images, step, steps;  // a step is one row of each phase
  Index first, pixels;               // in the destination
};

class Gather {
 public:
  // `from` is in floats of the staged band, and `to` in pixels of the band. Positions are row * width + column in the
  // window's input, counted from the band's `position`.
  struct Pixel {
    std::int32_t from, to, position;
  };
  struct Tap {
    std::int32_t from, number, position;
  };
  // Going backward through a stride of s, a destination row meets other taps according to its number modulo s.
  // Pixels that meet the same taps form a phase. Going forward there is only one.
  struct Phase {
    std::vector<Pixel> pixels;
    std::vector<Tap> taps;
    // How many of its pixels a band has; the last band may be short.
    Index count(const Band& band) const;
  };

  // Forward reads the window's input and makes its output; backward is the transpose.
  // A source that is `plain` and needs no padding is read where it lies.
  Gather(const Window& window, bool backward, Index band_pixels, bool plain);

  Index bands() const { return divide_up(batch_, images_) * divide_up(rows_.steps, steps_); }
  Band band(Index number) const;
  Index position(const Band& band) const;
  Index most_pixels() const { return images_ * std::min(steps_ * rows_.to_step, rows_.to) * columns_.to; }
  Index staged_floats() const { return in_place_ ? 0 : images_ * height_ * width_ * channels_; }

  // Returns the staged band: `staged`, or a place in `plain`.
  const float* stage(const Band& band, Formula::Cursor& source, const float* plain, float padding, float* staged) const;

  std::vector<Phase> phases;

 private:
  struct Line {
    Line(const Axis& axis, bool backward);
    Index from, to, from_step, to_step, steps;
    Index low = 0, high = 0;                                   // the range of the taps' offsets, and of 0
    std::vector<std::vector<std::pair<Index, Index>>> phases;  // each tap's number and offset
    Index span(Index count) const { return (count - 1) * from_step + high - low + 1; }
  };

  void add_phase(Index row_phase, Index column_phase, Index taps_a_row);

  bool backward_, in_place_;
  Line rows_, columns_;
  Index batch_, channels_;
  Index images_, steps_;  // of a whole band
  Index height_, width_;  // of one staged image
};

}  // namespace demitasse
