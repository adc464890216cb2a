// Depthwise convolution whose window is 3 or 5 wide. It slides along a row and keeps the sums in registers, so each
// pixel is loaded once for all the taps that meet it. Weights are [tap][channel].
#include <optional>

#include "pointwise.h"

namespace demitasse {
namespace {

// With `backward`, which needs a stride of 1, it makes the input's gradient: the same sums with the taps flipped.
// With `pointwise`, that layer takes each line as it is made, and the output need not be filled.
template <int Taps, int Stride>
class Sliding : public Kernel {
 public:
  explicit Sliding(const Arguments& arguments)
      : window_(arguments),
        backward_(arguments.flag("backward")),
        rows_(as_forward(window_.rows)),
        columns_(as_forward(window_.columns)),
        channels_(window_.in_channels),
        source_(Formula::source(arguments.part("source"), window_.batch * rows_.in * columns_.in, channels_, *this)),
        lines_(window_.batch * rows_.out, window_.out_pixels() * channels_ / (kLeastTask / 2)),
        sink_(Formula::sink(arguments.part("sink"), lines_.count * columns_.out, channels_, lines_.parts, *this)),
        weights_(arguments.buffer<const float>("weights", window_.taps() * channels_)),
        output_(arguments.output(window_.batch * rows_.out * columns_.out, channels_)),
        epilogue_(sink_, output_),
        ring_(own.take(source_.plain() ? 0 : product({rows_.taps, columns_.in, channels_}))) {
    require(window_.out_channels == channels_ && channels_ >= kLanes, "the channels differ, or are too few");
    require(columns_.taps == Taps && columns_.stride == Stride && rows_.taps <= kMostRows && rows_.dilation == 1 &&
                columns_.dilation == 1 && (!backward_ || rows_.stride * Stride == 1),
            "the window cannot slide");
    if (!arguments.has("pointwise")) return;
    require(output_.pitch == channels_, "the pointwise layer needs a dense input");
    pointwise_.emplace(arguments.part("pointwise"), lines_.count * columns_.out, channels_, columns_.out, *this);
    line_ = own.take(product({columns_.out, channels_}));
  }

  bool run(const Run& run) const override {
    const Epilogue::Bound epilogue(epilogue_, run);
    run.parallel(lines_.parts, [&](Index part, float* own) {
      Formula::Cursor read(source_, run, own), write(sink_, run, own, part);
      std::optional<Formula::Cursor> write_pointwise;
      if (pointwise_) write_pointwise.emplace(pointwise_->sink, run, own);
      Index staged = -1;  // the last input row in the ring
      for (Index line = lines_.begin(part); line < lines_.end(part); ++line) {
        const Index image = line / rows_.out, top = line % rows_.out * rows_.stride - rows_.padding;
        Row rows[kMostRows];
        int count = 0;
        for (Index tap = std::max<Index>(0, -top); tap < std::min(rows_.taps, rows_.in - top); ++tap) {
          const Index row = image * rows_.in + top + tap, pitch = columns_.in * channels_;
          float* place = own + ring_ + row % rows_.taps * pitch;
          if (!source_.plain() && row > staged) read(row * columns_.in, columns_.in, place), staged = row;
          rows[count++] = {source_.plain() ? run[source_.plain()] + row * pitch : place,
                           run[weights_] + (backward_ ? window_.taps() - 1 - tap * Taps : tap * Taps) * channels_};
        }
        const Index first = line * columns_.out;
        float* results = pointwise_ && sink_.empty() ? own + line_ : run[output_] + first * output_.pitch;
        for (Index column = 0, left = divide_up(columns_.out, kWidest); left > 0; --left) {
          const Index width = divide_up(columns_.out - column, left);
          with_constant<kWidest>(width, [&](auto constant) {
            make<constant()>(rows, count, column, first + column, results + column * output_.pitch, epilogue);
          });
          column += width;
        }
        write(first, columns_.out, nullptr, true);
        if (!pointwise_) continue;
        pointwise_->make(run, results, first);
        (*write_pointwise)(first, columns_.out, nullptr, true);
      }
    });
    sink_.finish(run);
    return true;
  }

 private:
  static constexpr int kMostRows = 5, kWidest = 8;
  struct Row {
    const float *pixels, *weights;
  };

  Axis as_forward(Axis axis) const {
    if (backward_) std::swap(axis.in, axis.out), axis.padding = axis.taps - 1 - axis.padding;
    return axis;
  }

  // Makes Width pixels from `column` on, the first of which is the output's pixel number `pixel`.
  template <int Width>
  HOT void make(const Row* rows, int count, Index column, Index pixel, float* output,
                const Epilogue::Bound& epilogue) const {
    const Index channels = channels_, width = columns_.in, left = column * Stride - columns_.padding;
    const Index next_tap = backward_ ? -channels : channels, pitch = output_.pitch;
    for (Index next = 0; next < channels; next += kLanes) {
      const Index c = std::min(next, channels - kLanes);  // a last, short vector makes some channels again
      Vec sums[Width][1] = {};
      for (const Row* row = rows; row < rows + count; ++row) {
        Vec weights[Taps];
        UNROLL for (int tap = 0; tap < Taps; ++tap) weights[tap] = load(row->weights + tap * next_tap + c);
        // The processor does not foresee the rows that the next line adds, since channels are the outer loop.
        const Index ahead = row + Stride >= rows + count && c % kPanel == 0 ? Stride * width * channels : 0;
        const Index step = opaque(channels), first = opaque(left);
        _Pragma("GCC unroll 20") for (int j = 0; j < (Width - 1) * Stride + Taps; ++j) {
          if (__builtin_expect(std::uint64_t(first + j) >= std::uint64_t(width), 0)) continue;
          const Vec value = load(row->pixels + (first + j) * step + c);
          if (ahead && j < Width * Stride) fetch(row->pixels + (first + j) * step + c, ahead);
          UNROLL for (int i = 0; i < Width; ++i) {
            if (const int tap = j - i * Stride; 0 <= tap && tap < Taps) sums[i][0] += value * weights[tap];
          }
        }
      }
      epilogue(sums, [&](int i) { return pixel + i; }, c, kLanes);
      UNROLL for (int i = 0; i < Width; ++i) store(output + i * pitch + c, sums[i][0]);
    }
  }

  Window window_;
  bool backward_;
  Axis rows_, columns_;
  Index channels_;
  Formula source_;
  Split lines_;  // the output's rows, through the whole batch
  Formula sink_;
  Buffer<const float> weights_;
  Output output_;
  Epilogue epilogue_;
  Index ring_, line_ = 0;
  std::optional<Pointwise> pointwise_;
};

Register<Sliding<3, 1>> three("depthwise_3s1");
Register<Sliding<3, 2>> three_strided("depthwise_3s2");
Register<Sliding<5, 1>> five("depthwise_5s1");
Register<Sliding<5, 2>> five_strided("depthwise_5s2");

}  // namespace
}  // namespace demitasse
