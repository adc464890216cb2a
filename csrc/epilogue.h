// A sink that is one chain of simple steps, such as batch norm, a residual add and ReLU, need not pass through memory:
// a kernel applies it to the sums in its registers. The arithmetic is the interpreter's, and so are the bits.
#pragma once

#include "formula.h"
#include "opcodes.h"

namespace demitasse {

class Epilogue {
  enum Action { kAdd, kMultiply, kMultiplyAdd, kNormalize, kRelu, kMinimum, kMaximum, kAddTensor };
  static constexpr size_t kMostSteps = 8;

 public:
  // Takes over a sink that overwrites `output`, and leaves it empty. A sink of any other form is left as it is.
  Epilogue(Formula& sink, Buffer<float> output);

  // One run's use of it.
  class Bound {
   public:
    Bound(const Epilogue& epilogue, const Run& run);

    // Row r is the pixel `pixel(r)`, from the channel `column` on. The last vector has only `lanes` channels.
    template <int Rows, int Vecs, class Pixel>
    void operator()(Vec (&sums)[Rows][Vecs], Pixel pixel, Index column, Index lanes) const {
      for (const Step *step = steps_, *end = step + count_; step < end; ++step) {
        auto operand = [&](int number, int v, Index offset = 0) {
          return load(step->operands[number] + offset + column + v * kLanes, v < Vecs - 1 ? kLanes : lanes);
        };
        auto by_channel = [&](auto function, auto... numbers) {
          UNROLL for (int v = 0; v < Vecs; ++v) {
            [&](auto... values) {
              UNROLL for (int r = 0; r < Rows; ++r) sums[r][v] = function(sums[r][v], values...);
            }(operand(numbers, v)...);
          }
        };
        switch (step->action) {
          case kAdd:
            by_channel(math::add, 0);
            break;
          case kMultiply:
            by_channel(math::multiply, 0);
            break;
          case kMultiplyAdd:
            by_channel(math::multiply_add, 0, 1);
            break;
          case kNormalize:
            by_channel(math::normalize, 0, 1, 2);
            break;
          case kRelu:
            by_channel(math::relu);
            break;
          case kMinimum:
            by_channel(math::minimum, 0);
            break;
          case kMaximum:
            by_channel(math::maximum, 0);
            break;
          case kAddTensor:
            UNROLL for (int r = 0; r < Rows; ++r) {
              UNROLL for (int v = 0; v < Vecs; ++v) sums[r][v] += operand(0, v, pixel(r) * channels_);
            }
        }
      }
    }

    // This pixel of the tensor that it adds, or null. A kernel should fetch it ahead.
    const float* addend(Index pixel) const { return addend_ ? addend_ + pixel * channels_ : nullptr; }

   private:
    struct Step {
      Action action;
      const float* operands[3];
    } steps_[kMostSteps];
    Index count_ = 0, channels_;
    const float* addend_ = nullptr;
  };

 private:
  struct Operand {
    Buffer<const float> buffer;
    std::vector<float> constant;  // once for each channel
  };
  struct Step {
    Action action;
    std::vector<Operand> operands;
  };

  bool add_step(const Formula& sink, const Formula::Instruction& instruction, int running, Buffer<float> output);

  std::vector<Step> steps_;
  Index channels_;
};

}  // namespace demitasse
