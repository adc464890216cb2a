cmake_minimum_required(VERSION 3.18)
project(demitasse LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" OR MSVC)
  message(FATAL_ERROR "The kernels use the vector extensions of GCC and Clang. Set CXX to g++ or clang++.")
endif()

# Each of pip's builds clears this folder's objects, but not those of a folder below.
add_subdirectory(csrc)
