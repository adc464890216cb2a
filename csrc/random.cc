// Uniform random numbers, stored. Dropout needs no such kernel, since formulas hash its mask as they go.
#include "random.h"

#include "kernel.h"

namespace demitasse {
namespace {

struct Uniform : Kernel {
  Index count;
  Buffer<const std::uint64_t> state;
  Buffer<float> output;

  explicit Uniform(const Arguments& arguments)
      : count(arguments.number("count")),
        state(arguments.buffer<const std::uint64_t>("state", 2)),
        output(arguments.buffer<float>("output", count)) {}

  bool run(const Run& run) const override {
    const std::uint64_t key = random_key(run[state]);
    const Split split(divide_up(count, kLanes), count / kLeastTask);
    run.parallel(split.parts, [&](Index part, float*) {
      float* to = run[output];
      for (Index i = split.begin(part) * kLanes, end = split.end(part) * kLanes; i < end; i += kLanes)
        store(to + i, uniform(key, i), count - i);
    });
    return true;
  }
};

Register<Uniform> uniform_kernel("uniform");

}  // namespace
}  // namespace demitasse
