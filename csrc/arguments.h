// How Python describes a kernel, and the checks that keep a wrong description from touching wrong memory.
#pragma once

#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "simd.h"

namespace demitasse {

constexpr Index kLargestSize = Index{1} << 40;

inline void require(bool condition, const std::string& problem) {
  if (!condition) throw std::invalid_argument(problem);
}

// A product of sizes that cannot overflow, nor can the sum of many such.
inline Index product(std::initializer_list<Index> sizes) {
  Index total = 1;
  for (Index size : sizes)
    require(size >= 0 && !__builtin_mul_overflow(total, size, &total) && total <= kLargestSize, "a size is too large");
  return total;
}

// A Python dict of whole numbers, lists of them, and further dicts.
struct Description {
  std::map<std::string, std::vector<Index>> numbers;
  std::map<std::string, std::shared_ptr<Description>> parts;
};

// A place in one of the arrays that a program is run on. It may be absent.
template <class T>
struct Buffer {
  Index slot = -1, offset = 0;
  explicit operator bool() const { return slot >= 0; }
};

// Pixels lie `pitch` floats apart. That is more than their channels if they are a part of a concatenation.
struct Output : Buffer<float> {
  Index pitch = 0;
};

// What a program's kernels need of one of those arrays.
struct Extent {
  Index bytes = 0, alignment = 1;
  bool written = false;
};

// Reads a description. The only way to a Buffer is to say how much of it will be touched.
class Arguments {
 public:
  Arguments(const Description& description, std::vector<Extent>& extents)
      : description_(description), extents_(extents) {}

  bool has(const std::string& name) const { return description_.numbers.count(name) || description_.parts.count(name); }

  Arguments part(const std::string& name) const {
    require(description_.parts.count(name), name + " is missing");
    return {*description_.parts.at(name), extents_};
  }

  const std::vector<Index>& list(const std::string& name) const {
    require(description_.numbers.count(name), name + " is missing");
    return description_.numbers.at(name);
  }

  const std::vector<Index>& list(const std::string& name, Index length, Index least, Index most = kLargestSize) const {
    const auto& values = list(name);
    require(Index(values.size()) == length, name + " has the wrong length");
    for (Index value : values) require(least <= value && value <= most, name + " is out of range");
    return values;
  }

  Index number(const std::string& name, Index least = 1, Index most = kLargestSize) const {
    return list(name, 1, least, most)[0];
  }
  bool flag(const std::string& name) const { return has(name) && number(name, 0, 1); }

  // T is const for an input.
  template <class T>
  Buffer<T> buffer(Index slot, Index offset, Index count, Index item_bytes = sizeof(T)) const {
    require(0 <= slot && slot < Index(extents_.size()), "there is no such array");
    require(0 <= offset && offset <= kLargestSize && offset % item_bytes == 0, "an offset is wrong");
    Extent& extent = extents_[slot];
    extent.bytes = std::max(extent.bytes, offset + product({count, item_bytes}));
    extent.alignment = std::max(extent.alignment, item_bytes);
    extent.written |= !std::is_const_v<T>;
    return {slot, offset};
  }

  template <class T>
  Buffer<T> buffer(const std::string& name, Index count, Index item_bytes = sizeof(T)) const {
    const auto& address = list(name, 2, 0);
    return buffer<T>(address[0], address[1], count, item_bytes);
  }

  // A kernel's output, of pixels by channels.
  Output output(Index pixels, Index channels) const {
    const Index pitch = has("pitch") ? number("pitch", channels) : channels;
    return {buffer<float>("output", product({pixels - 1, pitch}) + channels), pitch};
  }

  template <class T>
  Buffer<T> optional(const std::string& name, Index count) const {
    return has(name) ? buffer<T>(name, count) : Buffer<T>{};
  }

 private:
  const Description& description_;
  std::vector<Extent>& extents_;
};

}  // namespace demitasse
