cmake_minimum_required(VERSION 3.18)
project(demitasse LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS csrc/*.cc)

# Each instruction set gets a module of its own. In one binary, the linker could hand the plain build
# an AVX-512 copy of some inline function.
function(add_kernels name)
  nanobind_add_module(_${name} NOMINSIZE NB_DOMAIN demitasse_${name} ${sources})
  target_compile_definitions(_${name} PRIVATE DEMITASSE_MODULE=_${name})
  target_compile_options(_${name} PRIVATE -O2 -Wall -Wextra -ffp-contract=fast -fno-math-errno -fno-strict-aliasing ${ARGN})
  target_precompile_headers(_${name} PRIVATE csrc/kernel.h)
  target_link_libraries(_${name} PRIVATE Threads::Threads)
  install(TARGETS _${name} LIBRARY DESTINATION demitasse/backends/cpu)
endfunction()

add_kernels(baseline)  # SSE2 on x86-64, NEON on Arm
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
endif()
