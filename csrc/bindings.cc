// The Python face of the kernels: a Program is a list of them, run in one call without the GIL.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "formula.h"
#include "peak.h"

namespace nb = nanobind;

namespace demitasse {
namespace {

Description describe(const nb::dict& fields, int depth = 0) {
  require(depth < 4, "the description is nested too deeply");
  Description description;
  for (auto [key, value] : fields) {
    std::string name;
    Index number = 0;
    require(nb::try_cast(key, name), "a field's name is not a string");
    if (nb::isinstance<nb::dict>(value))
      description.parts[name] = std::make_shared<Description>(describe(nb::borrow<nb::dict>(value), depth + 1));
    else if (nb::try_cast(value, number))
      description.numbers[name] = {number};
    else
      require(nb::try_cast(value, description.numbers[name]), name + " is not a whole number or a list of them");
  }
  return description;
}

// Holds arrays' memory for the length of a run.
class Borrowed {
 public:
  explicit Borrowed(size_t count) { views_.reserve(count); }
  ~Borrowed() {
    for (Py_buffer& view : views_) PyBuffer_Release(&view);
  }

  char* borrow(nb::handle array, const Extent& extent) {
    Py_buffer view;
    if (PyObject_GetBuffer(array.ptr(), &view, extent.written ? PyBUF_WRITABLE : PyBUF_SIMPLE))
      throw nb::python_error();
    views_.push_back(view);
    require(view.len >= extent.bytes, "an array is too small");
    require(!extent.bytes || reinterpret_cast<std::uintptr_t>(view.buf) % extent.alignment == 0,
            "an array is misaligned");
    return static_cast<char*>(view.buf);
  }

 private:
  std::vector<Py_buffer> views_;
};

class Program {
 public:
  Program(Index arrays, const std::vector<std::string>& kinds, const std::vector<nb::dict>& descriptions) {
    require(0 <= arrays && arrays < 1 << 24, "the number of arrays is out of range");
    require(kinds.size() == descriptions.size(), "each kernel needs one description");
    extents_.resize(arrays);
    for (size_t i = 0; i < kinds.size(); ++i) {
      require(kernel_table().count(kinds[i]), "there is no kernel " + kinds[i]);
      kernels_.push_back(kernel_table().at(kinds[i])(Arguments(describe(descriptions[i]), extents_)));
    }
  }

  Program(const Program&) = delete;

  Index workspace_bytes(int threads) const {
    require(1 <= threads && threads <= kMostThreads, "the number of threads is out of range");
    Index floats = 0;
    for (const auto& kernel : kernels_) floats = std::max(floats, kernel->shared.size + threads * kernel->own.size);
    return floats * sizeof(float);
  }

  // Returns the number of the kernel whose check failed, or -1. If `seconds` is a list, it gets each kernel's time.
  Index run(const nb::list& arrays, nb::handle workspace, int threads, nb::handle seconds) const {
    require(arrays.size() == extents_.size(), "the number of arrays is wrong");
    const nb::tuple held(arrays);
    Borrowed borrowed(extents_.size() + 1);
    std::vector<char*> pointers;
    for (size_t i = 0; i < extents_.size(); ++i)
      pointers.push_back(extents_[i].bytes ? borrowed.borrow(held[i], extents_[i]) : nullptr);
    auto* space = reinterpret_cast<float*>(borrowed.borrow(workspace, {workspace_bytes(threads), 64, true}));

    const bool timed = nb::isinstance<nb::list>(seconds);
    std::vector<double> times;
    size_t done = 0;
    {
      nb::gil_scoped_release unlocked;
      FlushSubnormals flush;
      using Clock = std::chrono::steady_clock;
      for (; done < kernels_.size(); ++done) {
        const Kernel& kernel = *kernels_[done];
        const auto start = timed ? Clock::now() : Clock::time_point{};
        rehearsal.saved_seconds = 0;
        if (!kernel.run({pointers.data(), space, space + kernel.shared.size, kernel.own.size, threads})) break;
        if (timed)
          times.push_back(std::chrono::duration<double>(Clock::now() - start).count() - rehearsal.saved_seconds);
      }
    }
    for (double time : times) nb::borrow<nb::list>(seconds).append(time);
    return done < kernels_.size() ? Index(done) : -1;
  }

 private:
  std::vector<Extent> extents_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
};

// The builds that this CPU and its operating system can run, best first.
std::vector<std::string> supported_builds() {
  std::vector<std::string> builds;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl"))
    builds.push_back("avx512");
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) builds.push_back("avx2");
#endif
  builds.push_back("baseline");
  return builds;
}

}  // namespace
}  // namespace demitasse

// The extra step expands the module's name before nanobind pastes it.
#define MODULE(name, variable) NB_MODULE(name, variable)
MODULE(DEMITASSE_MODULE, module) {
  using namespace demitasse;
  nb::set_leak_warnings(false);  // cached plans live until the process ends
  nb::class_<Program>(module, "Program")
      .def(nb::init<Index, const std::vector<std::string>&, const std::vector<nb::dict>&>())
      .def("workspace_bytes", &Program::workspace_bytes)
      .def("run", &Program::run, nb::arg("arrays"), nb::arg("workspace"), nb::arg("threads"),
           nb::arg("seconds").none() = nb::none());
  module.def("supported_builds", &supported_builds);
  module.def("opcodes", &opcode_names);
  module.def("rehearse", [](bool on) { rehearsal.on = on; });
  module.def("peak_flops", &peak_flops, nb::call_guard<nb::gil_scoped_release>());
}
