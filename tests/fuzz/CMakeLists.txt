# Each target is built as fuzz-NAME over libFuzzer, or else as seeded-NAME.
option(DUNLIN_FUZZ "Link the fuzzing targets with libFuzzer; needs clang" OFF)

function(add_fuzzer name)
  if(DUNLIN_FUZZ)
    set(target fuzz-${name})
    add_executable(${target} ${name}.c ${ARGN})
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    set(target seeded-${name})
    add_executable(${target} ${name}.c seeded.c ${ARGN})
  endif()
  target_link_libraries(${target} PRIVATE test_support)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
endfunction()

add_fuzzer(reader mutations.c tree.c)
add_fuzzer(run mutations.c tree.c)
add_fuzzer(checkpoint)
