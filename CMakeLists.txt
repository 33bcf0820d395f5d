# Builds the C core: natively as libdunlin and dunlin-run, or, with cmake/wasm-toolchain.cmake, as WebAssembly.
cmake_minimum_required(VERSION 3.21)
project(dunlin VERSION 0.2.0 LANGUAGES C)

option(DUNLIN_WERROR "Treat warnings as errors" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_C_COMPILER_LAUNCHER)
  set(CMAKE_C_COMPILER_LAUNCHER "${CCACHE}")
endif()

# The compiler may not fuse or reorder arithmetic: a kernel asks for a fused multiply-add where it wants one.
add_compile_options(-Wall -Wextra $<$<BOOL:${DUNLIN_WERROR}>:-Werror> -ffp-contract=off -fno-math-errno)
# Zero means "default" in every struct, so initialisers leave fields out on purpose.
add_compile_options(-Wno-missing-field-initializers)

# Assertions and the plan verifier are for the builds that test.
if(NOT DUNLIN_TESTS AND NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  add_compile_definitions(NDEBUG)
endif()

file(GLOB core_sources CONFIGURE_DEPENDS src/*/*.c src/*/*/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/wasm/[^/]*$")
include(cmake/shaders.cmake)

# Only src/cpu is hot. The rest takes the level of its target, which for WebAssembly is the smallest code.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  file(GLOB cpu_sources src/cpu/*.c src/cpu/kernels/*.c)
  file(GLOB microkernel_sources src/cpu/microkernels/*.c)
  # Written out lane by lane, the scalar WebAssembly's vectors would pass the limit on the download.
  set(is_scalar "$<STREQUAL:$<TARGET_PROPERTY:NAME>,dunlin-scalar>")
  set_property(SOURCE ${cpu_sources} PROPERTY COMPILE_OPTIONS "$<IF:${is_scalar},-Oz,-O2>")
  set_property(SOURCE ${microkernel_sources} PROPERTY COMPILE_OPTIONS "$<IF:${is_scalar},-Os,-O3>")
endif()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "wasm32")
  include(cmake/wasm.cmake)
else()
  include(cmake/native.cmake)
endif()
