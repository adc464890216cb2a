// Fusion without a compiler. A formula is a chain of elementwise ops and per-channel sums over a matrix of pixels by
// channels, written as a short register program. It is interpreted a cache-sized block at a time, on its own or as
// another kernel loads its input (a source) or has just stored its output (a sink).
#pragma once

#include <array>

#include "kernel.h"
#include "prefetch.h"

namespace demitasse {

// An instruction names its opcode by its place in this list.
std::vector<std::string> opcode_names();

class Formula {
 public:
  static constexpr int kMostOperands = 96;
  static constexpr Index kBlock = 256;  // floats that an instruction handles at a time

  // Takes its work space from `kernel`. Its sums are kept apart for each of `parts` tasks.
  Formula(const Arguments& arguments, Index pixels, Index channels, Index parts, Kernel& kernel);

  // A source must fill its result, and may neither sum nor be run on its own.
  static Formula source(const Arguments& arguments, Index pixels, Index channels, Kernel& kernel);
  static Formula sink(const Arguments& arguments, Index pixels, Index channels, Index parts, Kernel& kernel);

  bool empty() const { return code_.empty(); }
  bool has_sums() const { return totals_per_part_ > 0; }
  // If a source only copies a tensor, that tensor can be read where it lies.
  Buffer<const float> plain() const;
  // Asks for all the memory that these pixels will touch.
  void prefetch(const Run& run, Index first, Index pixels, Ahead& ahead) const;
  // Adds up the parts' sums and stores them. Call it once every part has run.
  void finish(const Run& run) const;
  // Runs a sink over one part's share of the pixels.
  void run_part(const Run& run, float* own, Index part) const;
  // Runs a sink over all pixels, in parallel, and finishes it.
  void run_alone(const Run& run) const;

  // One task's use of a formula.
  class Cursor {
   public:
    Cursor(const Formula& formula, const Run& run, float* own, Index part = 0);
    Cursor(const Cursor&) = delete;
    ~Cursor() { flush(); }
    // A source fills `result`. Tasks may share the pixels at their borders, so it stores others only if `keep`.
    void operator()(Index first, Index pixels, float* result = nullptr, bool keep = false);
    // Runs a sink that has no sums on some of the channels.
    void run_columns(Index first, Index pixels, Index column, Index columns);

   private:
    void run_block(Index pixel, Index channel, Index column, Index count, float* result, bool keep);
    void flush();

    const Formula& formula_;
    std::array<float*, kMostOperands> base_;
    double* totals_;
    Index pending_pixels_ = 0, pending_periods_ = 0;  // since the last flush
  };

 private:
  friend class Epilogue;

  // The order is shared with Python's assembler.
  enum Kind { kTemporary, kResult, kRead, kWrite, kChannel, kScalar, kConstant, kReadBool, kWriteBool, kStream, kSums };

  struct Operand {
    Kind kind;
    Buffer<char> buffer, second;  // the variance goes to `second`
    float constant = 0;
    Index pitch = 0;  // of a tensor: from pixel to pixel
    Index own = 0;    // its registers in the thread's work space
    Index total = 0;  // its place among a part's totals
  };
  struct Instruction {
    int opcode, target;
    std::array<int, 4> sources;
  };

  void read_operands(const Arguments& arguments, Kernel& kernel);
  void read_code(const Arguments& arguments);
  bool uses(Kind kind) const;

  Index pixels_, channels_, parts_;
  Index period_;       // a whole number of pixels; per-channel operands and sums are repeated to this length
  bool dense_ = true;  // no tensor has gaps between its pixels
  Index totals_ = 0, totals_per_part_ = 0;
  std::vector<Operand> operands_;
  std::vector<Instruction> code_;
};

}  // namespace demitasse
