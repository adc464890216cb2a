// A 1x1 convolution as the second half of another kernel, which hands it pixels while they are in the cache.
#pragma once

#include "gemm.h"

namespace demitasse {

struct Pointwise {
  Index columns;
  Formula sink;
  Buffer<const float> packed;
  Output output;
  Epilogue epilogue;
  std::vector<Step> steps;
  std::vector<Gather::Pixel> rows;

  // It will get `pixels` of `depth` channels in all, `line` at a time.
  Pointwise(const Arguments& arguments, Index pixels, Index depth, Index line, Kernel& kernel)
      : columns(arguments.number("out_channels")),
        sink(Formula::sink(arguments.part("sink"), pixels, columns, 1, kernel)),
        packed(arguments.buffer<const float>("packed", product({round_up(columns, kPanel), depth}))),
        output(arguments.output(pixels, columns)),
        epilogue(sink, output) {
    require(!sink.has_sums() && product({std::max<Index>(line, kPanel), depth}) < 1 << 30,
            "the pointwise layer has sums, or is too large");
    for (std::int32_t k = 0; k < depth; ++k) steps.push_back({k, k * kPanel});
    for (std::int32_t i = 0; i < line; ++i) rows.push_back({std::int32_t(i * depth), i, 0});
  }

  // Makes the line that starts at the pixel `first`. The caller then runs the sink on it.
  void make(const Run& run, const float* input, Index first) const {
    const Epilogue::Bound finish(epilogue, run);
    const Index depth = steps.size();
    multiply({input, run[packed], depth * kPanel, steps.data(), depth, run[output] + first * output.pitch, output.pitch,
              kPanel, columns, false, depth % kRun == 0, &finish, first, 0},
             rows.data(), rows.size());
  }
};

}  // namespace demitasse
