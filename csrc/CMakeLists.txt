file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "bindings.cc$")

# Each instruction set gets a module of its own. In one binary, the linker could hand the plain build
# an AVX-512 copy of some inline function.
function(add_kernels name)
  # The kernels do not see nanobind, whose path is new in each of pip's builds. So only changed ones are compiled again.
  add_library(${name} OBJECT ${sources})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_compile_options(${name} PUBLIC -O2 -Wall -Wextra -ffp-contract=fast -fno-math-errno -fno-strict-aliasing
                         -fno-stack-protector ${ARGN})
  target_precompile_headers(${name} PRIVATE kernel.h)

  nanobind_add_module(_${name} NOMINSIZE NB_DOMAIN demitasse_${name} bindings.cc)
  target_compile_definitions(_${name} PRIVATE DEMITASSE_MODULE=_${name})
  target_link_libraries(_${name} PRIVATE ${name} Threads::Threads)
  if(WIN32)
    target_link_options(_${name} PRIVATE --rtlib=compiler-rt)  # for __builtin_cpu_supports
  endif()
  install(TARGETS _${name} LIBRARY DESTINATION demitasse/backends/cpu)
endfunction()

add_kernels(baseline)  # SSE2 on x86-64, NEON on Arm
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
endif()
