// Softmax over the channels of each pixel, its loss against a label, and that loss's gradient.
#include <cmath>

#include "kernel.h"
#include "labels.h"

namespace demitasse {
namespace {

enum class Result { kProbabilities, kLoss, kGradient };

// A label outside the channels has no loss and no gradient: it is either ignored on purpose or refused by a check.
template <Result kResult>
struct Softmax : Kernel {
  Index pixels, channels, exponentials;
  Buffer<const float> logits, seeds;
  Labels labels;
  Buffer<float> output;
  double highest_loss = HUGE_VAL;

  explicit Softmax(const Arguments& arguments)
      : pixels(arguments.number("pixels")),
        channels(arguments.number("channels")),
        exponentials(own.take(channels)),
        logits(arguments.buffer<const float>("logits", product({pixels, channels}))),
        output(arguments.buffer<float>("output", kResult == Result::kLoss ? pixels : pixels * channels)) {
    if (kResult != Result::kProbabilities) labels = Labels(arguments, "labels", pixels);
    if (kResult == Result::kLoss && arguments.flag("clamp"))
      highest_loss = -std::log(double{std::numeric_limits<float>::min()});
    if (kResult == Result::kGradient) seeds = arguments.buffer<const float>("seeds", pixels);
  }

  void run_pixel(const Run& run, Index pixel, float* powers) const {
    const float* x = run[logits] + pixel * channels;
    const float top = *std::max_element(x, x + channels);
    for (Index c = 0; c < channels; c += kLanes) store(powers + c, exp(load(x + c, channels - c) - top));
    double total = 0;
    for (Index c = 0; c < channels; ++c) total += powers[c];

    const Index label = kResult == Result::kProbabilities ? 0 : labels.at(run, pixel);
    const bool counts = 0 <= label && label < channels;
    if (kResult == Result::kLoss) {
      run[output][pixel] = counts ? std::min(std::log(total) + (double{top} - x[label]), highest_loss) : 0;
      return;
    }
    float* y = run[output] + pixel * channels;
    if (!counts) return fill(y, channels, 0);
    const float seed = seeds ? run[seeds][pixel] : 1, scale = seed / total;
    for (Index c = 0; c < channels; c += kLanes) store(y + c, load(powers + c) * scale, channels - c);
    if (kResult == Result::kGradient) y[label] = seed * (powers[label] / total - 1);
  }

  bool run(const Run& run) const override {
    const Split split(pixels, 4 * pixels * channels / kLeastTask);
    run.parallel(split.parts, [&](Index part, float* own) {
      for (Index pixel = split.begin(part); pixel < split.end(part); ++pixel) run_pixel(run, pixel, own + exponentials);
    });
    return true;
  }
};

Register<Softmax<Result::kProbabilities>> softmax("softmax");
Register<Softmax<Result::kLoss>> softmax_loss("softmax_loss");
Register<Softmax<Result::kGradient>> softmax_loss_gradient("softmax_loss_gradient");

}  // namespace
}  // namespace demitasse
