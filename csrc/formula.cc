#include "formula.h"

#include <numeric>

#include "opcodes.h"
#include "random.h"

namespace demitasse {
namespace {

// Opcodes that need more than their sources' values come after the arithmetic ones.
constexpr int kCopy = 0;
enum Special { kKeep = std::size(kArithmetic), kLoadBool, kStoreBool, kDropout, kSum, kDot, kMoments, kOpcodes };
constexpr Opcode kSpecials[] = {{"keep", 1, nullptr},    {"load_bool", 1, nullptr},   {"store_bool", 1, nullptr},
                                {"dropout", 4, nullptr}, {"channel_sum", 1, nullptr}, {"channel_dot", 2, nullptr},
                                {"moments", 1, nullptr}};

const Opcode& opcode_at(int number) { return number < kKeep ? kArithmetic[number] : kSpecials[number - kKeep]; }

// Sums move from float to double after this many additions to each.
constexpr Index kFlushAfter = 128;

// Copies the first `length` floats on until there are `total`.
void repeat(float* values, Index length, Index total) {
  for (; length < total; length *= 2) std::copy_n(values, std::min(length, total - length), values + length);
}

HOT void dropout(float* to, const float* x, std::uint64_t key, Index first, float rate, float scale, Index count) {
  auto thinned = [&](Index i, Vec value) { return uniform(key, first + i) >= rate ? value * scale : Vec{}; };
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) store(to + i, thinned(i, load(x + i)));
  if (i < count) store(to + i, thinned(i, load(x + i, count - i)), count - i);
}

// Sums of x - pivot and its square, where the pivot is a value of the same channel: a large mean then costs no digits.
HOT void add_moments(float* sums, float* squares, const float* pivots, const float* x, Index count) {
  auto add = [&](Index i, Index lanes) {
    const Vec offset = load(x + i, lanes) - load(pivots + i, lanes);
    store(sums + i, load(sums + i) + offset);
    store(squares + i, load(squares + i) + offset * offset);
  };
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) add(i, kLanes);
  if (i < count) add(i, count - i);
}

}  // namespace

std::vector<std::string> opcode_names() {
  std::vector<std::string> names;
  for (int number = 0; number < kOpcodes; ++number) names.push_back(opcode_at(number).name);
  return names;
}

Formula::Formula(const Arguments& arguments, Index pixels, Index channels, Index parts, Kernel& kernel)
    : pixels_(pixels), channels_(channels), parts_(parts) {
  const Index whole_vectors = std::lcm<Index>(channels, kLanes);
  const Index unit = whole_vectors <= kBlock ? whole_vectors : channels;
  period_ = std::min(std::max(unit, kBlock / unit * unit), product({pixels, channels}));
  read_operands(arguments, kernel);
  read_code(arguments);
  totals_ = kernel.shared.take(product({2, parts, totals_per_part_}));  // doubles
}

// An operand is five numbers: its kind, and two addresses, or an address and a pitch, or a constant's bits.
void Formula::read_operands(const Arguments& arguments, Kernel& kernel) {
  const std::vector<Index>& fields = arguments.list("operands");
  require(fields.size() % 5 == 0 && fields.size() <= 5 * kMostOperands, "the operands are malformed");
  for (const Index* field = fields.data(); field < fields.data() + fields.size(); field += 5) {
    require(kTemporary <= field[0] && field[0] <= kSums, "there is no such kind of operand");
    Operand operand{Kind(field[0]), {}, {}};
    auto read = [&](Index count, Index bytes) {
      const auto buffer = arguments.buffer<const char>(field[1], field[2], count, bytes);
      operand.buffer = {buffer.slot, buffer.offset};
    };
    auto write = [&](Index count, Index bytes) {
      operand.buffer = arguments.buffer<char>(field[1], field[2], count, bytes);
    };
    auto tensor_floats = [&] {
      operand.pitch = std::max(field[3], channels_);
      dense_ &= operand.pitch == channels_;
      return product({pixels_ - 1, operand.pitch}) + channels_;
    };
    Index registers = 0;
    switch (operand.kind) {
      case kTemporary:
        registers = kBlock;
        break;
      case kResult:
        break;
      case kRead:
        read(tensor_floats(), 4);
        break;
      case kWrite:
        write(tensor_floats(), 4);
        break;
      case kChannel:
        read(channels_, 4), registers = period_;
        break;
      case kScalar:
        read(1, 4), registers = kBlock;
        break;
      case kReadBool:
        read(pixels_ * channels_, 1);
        break;
      case kWriteBool:
        write(pixels_ * channels_, 1);
        break;
      case kStream:
        read(2, 8);
        break;
      case kConstant: {
        const auto bits = std::uint32_t(field[1]);
        std::memcpy(&operand.constant, &bits, 4), registers = kBlock;
        break;
      }
      case kSums:
        write(channels_, 4);
        if (field[3] >= 0) operand.second = arguments.buffer<char>(field[3], field[4], channels_, 4);
        registers = (operand.second ? 3 : 1) * round_up(period_, kLanes);
        operand.total = std::exchange(totals_per_part_, totals_per_part_ + (operand.second ? 2 : 1) * channels_);
    }
    if (registers) operand.own = kernel.own.take(registers);
    operands_.push_back(operand);
  }
}

// An instruction is six numbers: its opcode, its target, and four sources, of which the unused are 0.
void Formula::read_code(const Arguments& arguments) {
  const std::vector<Index>& fields = arguments.list("code");
  require(fields.size() % 6 == 0, "the code is malformed");
  for (const Index* field = fields.data(); field < fields.data() + fields.size(); field += 6) {
    require(0 <= field[0] && field[0] < kOpcodes, "there is no such opcode");
    for (int i = 1; i < 6; ++i)
      require(0 <= field[i] && field[i] < Index(operands_.size()), "there is no such operand");
    const Instruction instruction{
        int(field[0]), int(field[1]), {int(field[2]), int(field[3]), int(field[4]), int(field[5])}};
    const int opcode = instruction.opcode;
    const Operand& target = operands_[instruction.target];
    require(opcode == kStoreBool ? target.kind == kWriteBool
            : opcode >= kSum     ? target.kind == kSums && bool(target.second) == (opcode == kMoments)
                                 : target.kind == kTemporary || target.kind == kResult || target.kind == kWrite,
            "an instruction's target is of the wrong kind");
    for (int i = 0; i < opcode_at(opcode).inputs; ++i) {
      const Kind kind = operands_[instruction.sources[i]].kind;
      require(opcode == kLoadBool            ? kind == kReadBool
              : opcode == kDropout && i == 1 ? kind == kStream
                                             : kind <= kConstant,
              "an instruction's source is of the wrong kind");
    }
    code_.push_back(instruction);
  }
}

bool Formula::uses(Kind kind) const {
  return std::any_of(operands_.begin(), operands_.end(), [&](const Operand& operand) { return operand.kind == kind; });
}

Formula Formula::source(const Arguments& arguments, Index pixels, Index channels, Kernel& kernel) {
  Formula formula(arguments, pixels, channels, 1, kernel);
  require(formula.uses(kResult) && !formula.uses(kSums), "a source needs a result and no sums");
  return formula;
}

Formula Formula::sink(const Arguments& arguments, Index pixels, Index channels, Index parts, Kernel& kernel) {
  Formula formula(arguments, pixels, channels, parts, kernel);
  require(!formula.uses(kResult), "a sink has no result");
  return formula;
}

Buffer<const float> Formula::plain() const {
  if (!dense_ || code_.size() != 1 || code_[0].opcode != kCopy) return {};
  const Operand& source = operands_[code_[0].sources[0]];
  return source.kind == kRead ? Buffer<const float>{source.buffer.slot, source.buffer.offset} : Buffer<const float>{};
}

void Formula::prefetch(const Run& run, Index first, Index pixels, Ahead& ahead) const {
  for (const Operand& operand : operands_)
    if (operand.kind == kRead || operand.kind == kWrite)
      ahead.add(reinterpret_cast<const float*>(run[operand.buffer]) + first * operand.pitch, pixels * operand.pitch);
}

void Formula::finish(const Run& run) const {
  if (!totals_per_part_) return;
  auto* totals = reinterpret_cast<double*>(run.shared + totals_);
  for (Index part = 1; part < parts_; ++part)
    for (Index i = 0; i < totals_per_part_; ++i) totals[i] += totals[part * totals_per_part_ + i];
  for (const Operand& operand : operands_) {
    if (operand.kind != kSums) continue;
    const double* sums = totals + operand.total;
    auto *first = reinterpret_cast<float*>(run[operand.buffer]),
         *second = reinterpret_cast<float*>(run[operand.second]);
    for (Index c = 0; c < channels_; ++c) {
      const double mean = sums[c] / pixels_;
      first[c] = second ? mean : sums[c];
      if (second) second[c] = std::max(sums[channels_ + c] / pixels_ - mean * mean, 0.0);
    }
  }
}

void Formula::run_part(const Run& run, float* own, Index part) const {
  const Index first = pixels_ * part / parts_;
  Cursor(*this, run, own, part)(first, pixels_ * (part + 1) / parts_ - first, nullptr, true);
}

void Formula::run_alone(const Run& run) const {
  if (empty()) return;
  run.parallel(parts_, [&](Index part, float* own) { run_part(run, own, part); });
  finish(run);
}

Formula::Cursor::Cursor(const Formula& formula, const Run& run, float* own, Index part)
    : formula_(formula),
      totals_(reinterpret_cast<double*>(run.shared + formula.totals_) + part * formula.totals_per_part_) {
  if (formula.empty()) return;
  std::fill_n(totals_, formula.totals_per_part_, 0.0);
  const Index period = formula.period_, block = std::min(period, kBlock);
  for (size_t i = 0; i < formula.operands_.size(); ++i) {
    const Operand& operand = formula.operands_[i];
    float *memory = reinterpret_cast<float*>(run[operand.buffer]), *registers = own + operand.own;
    base_[i] = registers;
    switch (operand.kind) {
      case kChannel:
        std::copy_n(memory, formula.channels_, registers), repeat(registers, formula.channels_, period);
        break;
      case kScalar:
        fill(registers, block, *memory);
        break;
      case kConstant:
        fill(registers, block, operand.constant);
        break;
      case kSums:
        fill(registers, (operand.second ? 3 : 1) * round_up(period, kLanes), 0);
        break;
      case kTemporary:
        break;
      default:
        base_[i] = memory;
    }
  }
}

void Formula::Cursor::operator()(Index first, Index pixels, float* result, bool keep) {
  if (formula_.empty()) return;
  const Index channels = formula_.channels_, period = formula_.period_, total = pixels * channels;
  for (Index done = 0, a_period = period / channels; done < total; done += period, first += a_period) {
    const Index length = std::min(period, total - done);
    const Index unbroken = formula_.dense_ ? length : channels;
    for (Index start = 0, pixel = first; start < length; start += unbroken, ++pixel)
      for (Index c = 0; c < unbroken; c += kBlock)
        run_block(pixel, c, start + c, std::min(kBlock, unbroken - c), result ? result + done + start + c : nullptr,
                  keep);
    if (!formula_.totals_per_part_) continue;
    pending_pixels_ += length == period ? a_period : length / channels;
    if (++pending_periods_ == kFlushAfter) flush();
  }
}

void Formula::Cursor::run_columns(Index first, Index pixels, Index column, Index columns) {
  if (formula_.empty()) return;
  for (Index pixel = first; pixel < first + pixels; ++pixel)
    for (Index c = column, end = column + columns; c < end; c += kBlock)
      run_block(pixel, c, c, std::min(kBlock, end - c), nullptr, true);
}

// `column` is the block's place in the period.
void Formula::Cursor::run_block(Index pixel, Index channel, Index column, Index count, float* result, bool keep) {
  const Index element = pixel * formula_.channels_ + channel;
  float* at[kMostOperands];
  for (size_t i = 0; i < formula_.operands_.size(); ++i) {
    const Kind kind = formula_.operands_[i].kind;
    at[i] = kind == kResult                     ? result
            : kind == kRead || kind == kWrite   ? base_[i] + pixel * formula_.operands_[i].pitch + channel
            : kind == kChannel || kind == kSums ? base_[i] + column
                                                : base_[i];
  }
  for (const Instruction& instruction : formula_.code_) {
    float* target = at[instruction.target];
    const auto& sources = instruction.sources;
    const float* from[] = {at[sources[0]], at[sources[1]], at[sources[2]], at[sources[3]]};
    switch (instruction.opcode) {
      default:
        kArithmetic[instruction.opcode].loop(target, from, count);
        break;
      case kKeep:
        if (keep) loop<math::copy>(target, from, count);
        break;
      case kLoadBool:
        for (Index i = 0; i < count; ++i) target[i] = reinterpret_cast<const char*>(from[0])[element + i] != 0;
        break;
      case kStoreBool:
        for (Index i = 0; i < count; ++i) reinterpret_cast<char*>(target)[element + i] = from[0][i] != 0;
        break;
      case kDropout:
        dropout(target, from[0], random_key(reinterpret_cast<const std::uint64_t*>(from[1])), element, *from[2],
                *from[3], count);
        break;
      case kSum:
        from[1] = target, loop<math::add>(target, from, count);
        break;
      case kDot:
        from[2] = target, loop<math::multiply_add>(target, from, count);
        break;
      case kMoments: {
        const Index stride = round_up(formula_.period_, kLanes), channels = formula_.channels_;
        float* pivots = target + 2 * stride;
        if (pending_periods_ == 0 && column < channels) {
          std::copy_n(from[0], std::min(count, channels), pivots);
          if (channels < kBlock) repeat(pivots, channels, formula_.period_);
        }
        add_moments(target, target + stride, pivots, from[0], count);
      }
    }
  }
}

void Formula::Cursor::flush() {
  if (!pending_periods_) return;
  const Index channels = formula_.channels_, period = formula_.period_, stride = round_up(period, kLanes);
  for (size_t i = 0; i < formula_.operands_.size(); ++i) {
    const Operand& operand = formula_.operands_[i];
    if (operand.kind != kSums) continue;
    double* totals = totals_ + operand.total;
    auto fold = [&](const float* sums, Index channel) {
      double total = 0;
      for (Index n = channel; n < period; n += channels) total += sums[n];
      return total;
    };
    for (Index c = 0; c < channels; ++c) {
      const double sum = fold(base_[i], c), pivot = operand.second ? base_[i][2 * stride + c] : 0;
      totals[c] += sum + pending_pixels_ * pivot;
      if (operand.second)
        totals[channels + c] += fold(base_[i] + stride, c) + pivot * (2 * sum + pending_pixels_ * pivot);
    }
    fill(base_[i], (operand.second ? 2 : 1) * stride, 0);
  }
  pending_pixels_ = pending_periods_ = 0;
}

namespace {

// Formulas on their own, named "0", "1" and so on. None may touch what another writes.
struct Map : Kernel {
  std::vector<Formula> formulas;
  std::vector<std::pair<size_t, Index>> tasks;  // a formula, and one of its parts
  Index elements = 0;

  explicit Map(const Arguments& all) {
    Index most_own = 0;
    do {
      const Arguments arguments = all.part(std::to_string(formulas.size()));
      const Index pixels = arguments.number("pixels"), channels = arguments.number("channels");
      const Split split(pixels, product({pixels, channels}) / kLeastTask);
      for (Index part = 0; part < split.parts; ++part) tasks.emplace_back(formulas.size(), part);
      formulas.push_back(Formula::sink(arguments.part("formula"), pixels, channels, split.parts, *this));
      elements += pixels * channels;
      most_own = std::max(most_own, std::exchange(own.size, 0));  // a thread runs one formula at a time
    } while (all.has(std::to_string(formulas.size())));
    own.size = most_own;
  }

  bool run(const Run& run) const override {
    Run limited = run;
    if (elements < 2 * kLeastTask) limited.threads = 1;
    limited.parallel(tasks.size(), [&](Index task, float* own) {
      formulas[tasks[task].first].run_part(run, own, tasks[task].second);
    });
    for (const Formula& formula : formulas) formula.finish(run);
    return true;
  }
};

Register<Map> map("map");

}  // namespace
}  // namespace demitasse
