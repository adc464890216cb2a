// Pixels into and out of the Winograd domain. Tiles cover the image being written. A strip is one row of tiles, and
// strips are numbered through the whole batch.
#pragma once

#include "epilogue.h"
#include "window.h"
#include "winograd_gemm.h"
#include "winograd_transforms.h"

namespace demitasse {

template <class F>
struct Tiles {
  static constexpr int P = F::kPoints, kIn = F::kIn, kOut = F::kOut, kHalo = F::kTaps - 1;
  struct Image {
    Index height, width, channels;
  } from, to;
  Index top, left;  // padding
  Index down, across, strips, depth;

  Tiles(const Window& window, bool backward) {
    for (const Axis& axis : {window.rows, window.columns}) {
      require(axis.taps == F::kTaps && axis.stride == 1 && axis.dilation == 1 && axis.padding <= kHalo &&
                  axis.in - kHalo + axis.padding <= axis.out && axis.out <= axis.in + axis.padding,
              "Winograd needs its own size of window, a stride of 1, and padding that is less than the window");
      require(kIn > kOut || (axis.in <= 2 && axis.out <= 2 && axis.padding == 1), "the map is not 2x2");
    }
    from = {window.rows.in, window.columns.in, window.in_channels};
    to = {window.rows.out, window.columns.out, window.out_channels};
    if (backward) std::swap(from, to);
    auto padding = [&](const Axis& axis) { return kIn == kOut ? 0 : backward ? kHalo - axis.padding : axis.padding; };
    top = padding(window.rows), left = padding(window.columns);
    down = divide_up(to.height, kOut), across = divide_up(to.width, kOut);
    strips = window.batch * down, depth = round_up(from.channels, 16);
  }

  // The first pixel that a strip writes, and the first that it reads and the strip above does not.
  Index first_written(Index strip) const { return (strip / down * to.height + strip % down * kOut) * to.width; }
  Index first_read(Index strip) const {
    const Index row = strip % down ? std::min(strip % down * kOut + kIn - kOut - top, from.height) : 0;
    return (strip / down * from.height + row) * from.width;
  }

  // Stages the rows that strips read, with their padding, each row once. They take turns in a ring.
  class Reader {
   public:
    static Index pitch(const Tiles& t) { return round_up((t.across * kOut + kIn - kOut) * t.from.channels, 16) + 32; }
    static Index floats(const Tiles& tiles) { return product({kIn + 1, pitch(tiles)}); }

    // Will read strips in order from `begin`. What the source stores is kept for those before `end`.
    Reader(const Tiles& tiles, Formula::Cursor& source, float* ring, Index begin, Index end)
        : t_(tiles), source_(source), ring_(ring), begin_(begin), end_(end) {
      fill(ring, floats(tiles), 0);
    }

    void read(Index strip, const float* (&rows)[kIn]) {
      const Index image = strip / t_.down, number = strip % t_.down, pitch = Reader::pitch(t_);
      for (int i = 0; i < kIn; ++i) {
        const Index padded_row = number * kOut + i, row = padded_row - t_.top;
        const bool inside = 0 <= row && row < t_.from.height;
        float* place = ring_ + (inside ? padded_row % kIn : kIn) * pitch;  // the last row stays zero
        rows[i] = place;
        if (!inside || (i < kIn - kOut && number > 0 && strip > begin_)) continue;
        const Index owner = image * t_.down + std::min(padded_row / kOut, t_.down - 1);
        source_((image * t_.from.height + row) * t_.from.width, t_.from.width, place + t_.left * t_.from.channels,
                owner < end_);
      }
    }

   private:
    const Tiles& t_;
    Formula::Cursor& source_;
    float* ring_;
    Index begin_, end_;
  };

  // Transforms one strip, whose first tile is number `tile` in v. Nothing reads the lanes past the last channel.
  HOT void transform_inputs(const float* const (&rows)[kIn], Index tile, Planes v) const {
    const Index channels = from.channels;
    for (Index column = 0; column < across; ++column, ++tile) {
      float* square = v.data + tile / 16 * 16 * depth + tile % 16 * 16;
      for (Index c = 0; c < channels; c += kLanes) {
        float* target = square + c / 16 * 256 + c % 16;
        const Index origin = column * kOut * channels + c, step = opaque(channels), stride = opaque(v.stride);
        both_axes<kIn, P, F::input>([&](int i, int j) { return load(rows[i] + origin + j * step); },
                                    [&](int i, int j, Vec value) { store(target + (i * P + j) * stride, value); });
      }
    }
  }

  // Turns one panel of products, m[point][tile][16], into pixels that lie `pitch` floats apart.
  HOT void store_outputs(Index first, Index count, Index panel, Planes m, float* output, Index pitch,
                         const Epilogue::Bound& epilogue) const {
    const float* products = m.data;
    for (Index strip = first; strip < first + count; ++strip) {
      const Index rows = std::min<Index>(kOut, to.height - strip % down * kOut), origin = first_written(strip);
      for (Index column = 0; column < to.width; column += kOut, products += kPanel)
        for (Index v = 0, c = panel * kPanel; v < kPanel && c < to.channels; v += kLanes, c += kLanes) {
          const Index step = opaque(pitch), width = opaque(to.width), stride = opaque(m.stride);
          const Index columns = std::min<Index>(kOut, width - column), lanes = to.channels - c;
          float* corner = output + (origin + column) * step + c;
          Vec tile[kOut * kOut][1];
          both_axes<P, kOut, F::output>([&](int i, int j) { return load(products + (i * P + j) * stride + v); },
                                        [&](int i, int j, Vec value) { tile[i * kOut + j][0] = value; });
          auto pixel = [&](Index n) {  // past the image's edge, any of its pixels will do
            return origin + std::min(n / kOut, rows - 1) * width + column + std::min(n % kOut, columns - 1);
          };
          epilogue(tile, pixel, c, lanes);
          auto place = [&](int n) { return corner + (n / kOut * width + n % kOut) * step; };
          if (rows == kOut && columns == kOut && lanes >= kLanes) {
            UNROLL for (int n = 0; n < kOut * kOut; ++n) store(place(n), tile[n][0]);
            continue;
          }
          UNROLL for (int n = 0; n < kOut * kOut; ++n) {
            if (n / kOut < rows && n % kOut < columns) store(place(n), tile[n][0], lanes);
          }
        }
    }
  }

  // The weight gradient's second factor is the layer's input, staged with zeros out to whole tiles.
  Index strip_floats() const { return kOut * across * kOut * to.channels; }

  void stage_activations(Formula::Cursor& source, Index first, Index count, float* staged) const {
    if (to.height % kOut == 0 && to.width % kOut == 0)
      return source(first_written(first), count * kOut * to.width, staged);
    const Index pitch = across * kOut * to.channels;
    for (Index strip = first; strip < first + count; ++strip)
      for (Index i = 0; i < kOut; ++i, staged += pitch) {
        const Index pixels = strip % down * kOut + i < to.height ? to.width : 0;
        source(first_written(strip) + i * to.width, pixels, staged);
        fill(staged + pixels * to.channels, pitch - pixels * to.channels, 0);
      }
  }

  // Writes z[point][tile][16]. Lanes past the last channel get other values, whose sums nothing reads.
  HOT void transform_activations(const float* staged, Index count, Index panel, Planes z) const {
    const Index channels = to.channels, row = across * kOut * channels;
    float* target = z.data;
    for (Index strip = 0; strip < count; ++strip)
      for (Index column = 0; column < across; ++column, target += kPanel)
        for (int v = 0; v < kPanel; v += kLanes) {
          const Index step = opaque(channels), pitch = opaque(row), stride = opaque(z.stride);
          const float* corner = staged + (strip * row + column * channels) * kOut + panel * kPanel + v;
          both_axes<kOut, P, F::output_t>(
              [&](int i, int j) { return load(corner + i * pitch + j * step); },
              [&](int i, int j, Vec value) { store(target + (i * P + j) * stride + v, value); });
        }
  }
};

}  // namespace demitasse
