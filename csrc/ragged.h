// The sequences of a ragged batch.
#pragma once

#include "kernel.h"

namespace demitasse {

struct Sequence {
  Index number, start, length;
};

class Ragged {
 public:
  const Index rows, count;

  explicit Ragged(const Arguments& arguments)
      : rows(arguments.number("rows")),
        count(arguments.number("sequences")),
        offsets_(arguments.buffer<const Index>("offsets", count + 1)) {}

  // The offsets are data, so they are held within the rows, and in order, before anything follows them.
  std::vector<Sequence> read(const Run& run) const {
    std::vector<Sequence> sequences(count);
    for (Index number = 0, start = 0; number < count; ++number) {
      const Index end = std::clamp(Index{run[offsets_][number + 1]}, start, rows);
      sequences[number] = {number, start, end - start};
      start = end;
    }
    return sequences;
  }

 private:
  Buffer<const Index> offsets_;
};

}  // namespace demitasse
