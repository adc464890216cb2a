#include "epilogue.h"

namespace demitasse {
namespace {

bool same_place(Buffer<char> a, Buffer<float> b) { return a.slot == b.slot && a.offset == b.offset; }

}  // namespace

Epilogue::Epilogue(Formula& sink, Buffer<float> output) : channels_(sink.channels_) {
  const auto& operands = sink.operands_;
  int running = std::find_if(operands.begin(), operands.end(),
                             [&](auto& x) { return x.kind == Formula::kRead && same_place(x.buffer, output); }) -
                operands.begin();
  bool is_chain = sink.code_.size() <= kMostSteps;
  for (const Formula::Instruction& instruction : sink.code_) {
    const Formula::Operand& target = operands[instruction.target];
    const bool flows_on = &instruction == &sink.code_.back()
                              ? target.kind == Formula::kWrite && same_place(target.buffer, output)
                              : target.kind == Formula::kTemporary;
    is_chain = is_chain && flows_on && add_step(sink, instruction, running, output);
    running = instruction.target;
  }
  is_chain ? sink.code_.clear() : steps_.clear();
}

// `running` is the operand that holds the chain's value so far.
bool Epilogue::add_step(const Formula& sink, const Formula::Instruction& instruction, int running,
                        Buffer<float> output) {
  static const std::map<std::string, Action> kActions = {
      {"add", kAdd},   {"multiply", kMultiply}, {"multiply_add", kMultiplyAdd}, {"normalize", kNormalize},
      {"relu", kRelu}, {"minimum", kMinimum},   {"maximum", kMaximum}};
  if (size_t(instruction.opcode) >= std::size(kArithmetic)) return false;
  const Opcode& opcode = kArithmetic[instruction.opcode];
  if (!kActions.count(opcode.name)) return false;

  Step step{kActions.at(opcode.name), {}};
  auto sources = instruction.sources;
  const bool commutes = step.action <= kMultiplyAdd;
  if (commutes && sources[1] == running) std::swap(sources[0], sources[1]);
  if (sources[0] != running) return false;
  for (int i = 1; i < opcode.inputs; ++i) {
    const Formula::Operand& source = sink.operands_[sources[i]];
    if (source.kind == Formula::kConstant) {
      step.operands.push_back({{}, std::vector<float>(channels_, source.constant)});
      continue;
    }
    if (source.kind == Formula::kRead && step.action == kAdd && source.pitch == channels_ &&
        !same_place(source.buffer, output))
      step.action = kAddTensor;
    else if (source.kind != Formula::kChannel)
      return false;
    step.operands.push_back({{source.buffer.slot, source.buffer.offset}, {}});
  }
  steps_.push_back(std::move(step));
  return true;
}

Epilogue::Bound::Bound(const Epilogue& epilogue, const Run& run) : channels_(epilogue.channels_) {
  for (const Epilogue::Step& step : epilogue.steps_) {
    Step& bound = steps_[count_++] = {step.action, {}};
    for (size_t i = 0; i < step.operands.size(); ++i)
      bound.operands[i] = step.operands[i].buffer ? run[step.operands[i].buffer] : step.operands[i].constant.data();
    if (step.action == kAddTensor) addend_ = bound.operands[0];
  }
}

}  // namespace demitasse
