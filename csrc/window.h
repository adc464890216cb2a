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
  // Pixels that meet the same taps form a phase. Going forward there is as a rule only one.
  struct Phase {
    std::vector<Pixel> pixels;
    std::vector<Tap> taps;
    // How many of its pixels a band has; the last band may be short.
    Index count(const Band& band) const;
  };

  // Forward reads the window's input and makes its output; backward is the transpose.
  // A source that is `plain` and needs no padding is read where it lies.
  // With `skip_padding`, small images whose taps often meet padding get a phase for each kind of border, with only the
  // taps that meet the image.
  Gather(const Window& window, bool backward, Index band_pixels, bool plain, bool skip_padding = false);

  Index bands() const { return divide_up(batch_, images_) * divide_up(rows_.steps, steps_); }
  Band band(Index number) const;
  Index position(const Band& band) const;
  Index most_pixels() const { return images_ * std::min(steps_ * rows_.to_step, rows_.to) * columns_.to; }
  Index staged_floats() const { return in_place_ ? 0 : images_ * height_ * width_ * channels_; }

  // Returns the staged band: `staged`, or a place in `plain`.
  const float* stage(const Band& band, Formula::Cursor& source, const float* plain, float padding, float* staged) const;

  std::vector<Phase> phases;

 private:
  // The destination positions along one axis that meet the same taps.
  struct Lane {
    std::vector<std::pair<Index, Index>> taps;  // number and offset
    Index first, begin, end;                    // the positions are first + i * to_step, for i from begin to end
  };
  struct Line {
    Line(const Axis& axis, bool backward);
    std::vector<Lane> without_padding() const;
    Index span(Index count) const { return (count - 1) * from_step + high - low + 1; }
    Index from, to, from_step, to_step, steps;
    Index low = 0, high = 0;  // the range of the taps' offsets, and of 0
    std::vector<Lane> lanes;
  };

  bool drop_padding_taps();
  void add_phase(const Lane& rows, const Lane& columns, Index taps_a_row);

  bool backward_, in_place_;
  Line rows_, columns_;
  Index batch_, channels_;
  Index images_, steps_;  // of a whole band
  Index height_, width_;  // of one staged image
};

}  // namespace demitasse
