# The WebAssembly builds. A module with one vector, relaxed or atomic instruction fails to load where those are
# missing, so each combination is a binary of its own, and js/wasm/builds.ts picks one.
list(FILTER core_sources EXCLUDE REGEX "/src/(session/load_file\\.c|compile/[^/]*|ops/text/[^/]*)$")
file(GLOB glue_sources CONFIGURE_DEPENDS src/wasm/*.c)
list(FILTER glue_sources EXCLUDE REGEX "/(training|webgpu|webgl)\\.c$")

# JavaScript sees the functions that it declares. Those of src/wasm export themselves, and only threads are served.
function(declared_exports variable path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  string(REGEX MATCHALL "dn_[a-z0-9_]+\\(" names "${text}")
  list(FILTER names EXCLUDE REGEX "^dn_(wasm_|engine_serve)")
  list(TRANSFORM names REPLACE "(.+)\\(" "LINKER:--export=\\1")
  set(${variable} ${names} PARENT_SCOPE)
endfunction()
declared_exports(exports js/wasm/abi.ts)

# What all builds may use. The scalar one also becomes JavaScript, and wasm2js cannot take the saturating conversions.
add_compile_options(-Oz -mcpu=mvp -msign-ext -mmutable-globals)
include_directories(include src)
include(cmake/side-modules.cmake)

# Only src/cpu and src/wasm differ between the builds, so the rest is compiled only twice: those with threads cannot
# take bulk memory, for the reason in src/wasm/copy.c.
set(varying_sources ${core_sources})
list(FILTER varying_sources INCLUDE REGEX "/src/cpu/")
list(REMOVE_ITEM core_sources ${varying_sources})
add_library(common OBJECT ${core_sources})
add_library(common-threads OBJECT ${core_sources})
target_compile_options(common PRIVATE -mbulk-memory)
set_property(SOURCE src/wasm/copy.c PROPERTY COMPILE_OPTIONS -O2 -fno-vectorize -fno-unroll-loops)

# The stack comes first, so that an overflow traps and overwrites nothing. js/wasm/runtime.ts creates the memory,
# at the same initial size.
add_link_options(${WASM_LINK_OPTIONS} -mexec-model=reactor ${exports}
  LINKER:--export=malloc,--export=free,--strip-debug
  LINKER:--stack-first,-z,stack-size=1048576
  LINKER:--import-memory,--initial-memory=2097152,--max-memory=4294967296)

foreach(build scalar simd simd-threads relaxed relaxed-threads)
  set(target dunlin-${build})
  add_executable(${target} ${varying_sources} ${glue_sources})
  set_target_properties(${target} PROPERTIES SUFFIX .wasm)
  take_side_modules(${target})
  if(NOT build STREQUAL scalar)
    target_compile_options(${target} PRIVATE -msimd128 -mnontrapping-fptoint)
  endif()
  if(build MATCHES relaxed)
    target_compile_options(${target} PRIVATE -mrelaxed-simd)
  endif()
  if(build MATCHES threads)
    # The libc has no atomics. That is safe, because only the calling thread allocates.
    target_compile_options(${target} PRIVATE -matomics)
    target_link_libraries(${target} PRIVATE common-threads)
    target_link_options(${target} PRIVATE
      LINKER:--shared-memory,--no-check-features,--export=dn_engine_serve
      LINKER:--export=memmove,--export=memset # for their test
      LINKER:--extra-features=bulk-memory) # for the code that fills a new memory with its data
  else()
    target_compile_options(${target} PRIVATE -mbulk-memory)
    target_link_libraries(${target} PRIVATE common)
  endif()
endforeach()

# The scalar build with the side modules in it, for wasm2js.
add_executable(dunlin-js $<TARGET_OBJECTS:common> $<TARGET_OBJECTS:dunlin-scalar> src/wasm/training.c
  src/wasm/webgpu.c src/wasm/webgl.c)
set_target_properties(dunlin-js PROPERTIES SUFFIX .wasm)
target_link_options(dunlin-js PRIVATE ${training_exports})

include(cmake/compiler.cmake)
