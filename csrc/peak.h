// The machine's ceiling, for the profiler.
#pragma once

namespace demitasse {

// Floating-point operations a second, with `threads` threads doing nothing but multiply-adds in registers.
double peak_flops(int threads);

}  // namespace demitasse
