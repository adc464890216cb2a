"""The bindings to the C++ kernels in csrc/."""
