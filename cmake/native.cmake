# libdunlin, dunlin-run and the cmocka tests.
set(DUNLIN_SIMD auto CACHE STRING "Instruction set: auto, avx512, avx2, neon or scalar")
option(DUNLIN_SANITIZE "Build under AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(DUNLIN_TESTS "Build the tests in tests/c" OFF)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  set(architecture arm64)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  set(architecture x86-64)
endif()

set(avx2_options -mavx2 -mfma)
set(avx512_options ${avx2_options} -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
set(dotprod_options -march=armv8.2-a+dotprod)
set(simd ${DUNLIN_SIMD})
if(simd STREQUAL "auto")
  set(simd scalar)
  if(architecture STREQUAL "arm64")
    set(simd neon)
    if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT DUNLIN_TESTS)
      set(copies dotprod)
    endif()
  elseif(architecture STREQUAL "x86-64" AND NOT APPLE AND NOT DUNLIN_TESTS)
    set(simd run-time)
    set(copies avx2 avx512)
  elseif(architecture STREQUAL "x86-64" AND NOT CMAKE_CROSSCOMPILING)
    # The tests call kernels by name, so there must be one of each; and macOS has no objcopy.
    include(CheckCSourceRuns)
    check_c_source_runs(
      "int main(void) { return !(__builtin_cpu_supports(\"avx2\") && __builtin_cpu_supports(\"fma\")); }"
      DUNLIN_HOST_HAS_AVX2)
    if(DUNLIN_HOST_HAS_AVX2)
      set(simd avx2)
    endif()
  endif()
elseif(NOT simd MATCHES "^(avx512|avx2|neon|scalar)$")
  message(FATAL_ERROR "DUNLIN_SIMD is \"${simd}\"; it must be auto, avx512, avx2, neon or scalar")
elseif(simd STREQUAL "neon" AND NOT architecture STREQUAL "arm64")
  message(FATAL_ERROR "DUNLIN_SIMD=neon needs a 64-bit Arm target, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()
message(STATUS "Dunlin's instruction set: ${simd}")

if(simd MATCHES "^avx")
  add_compile_options(${${simd}_options})
elseif(simd STREQUAL "scalar")
  add_compile_definitions(DN_SCALAR_CODE)
endif()

if(DUNLIN_SANITIZE)
  add_compile_options(-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
elseif(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2)
endif()

find_package(Threads REQUIRED)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)

# Joins objects into one, in which the names that objcopy's option picks are private. Apple's linker makes hidden
# names private by itself.
function(join_objects output objects target option)
  if(NOT APPLE)
    set(make_private COMMAND "${CMAKE_OBJCOPY}" ${option} ${output})
  endif()
  add_custom_command(OUTPUT ${output} DEPENDS ${target} ${objects} COMMAND_EXPAND_LISTS VERBATIM
                     COMMAND "${CMAKE_C_COMPILER}" -r -nostdlib ${objects} -o ${output} ${make_private})
endfunction()

# The engine with all its names, for the tools and tests.
add_library(dunlin-core STATIC ${core_sources})
target_include_directories(dunlin-core PUBLIC include PRIVATE src)
target_link_libraries(dunlin-core PRIVATE Threads::Threads m)
set(core_objects $<TARGET_OBJECTS:dunlin-core>)

# More copies of the CPU back end, of which dn_cpu_create picks one. Vector widths shape its structs and packed
# weights, so it is copied whole.
set(back_end_sources ${core_sources})
list(FILTER back_end_sources INCLUDE REGEX "/src/cpu/([a-z]+/)?[^/]*$")
foreach(copy IN LISTS copies)
  add_library(dunlin-${copy} OBJECT ${back_end_sources})
  target_include_directories(dunlin-${copy} PRIVATE include src)
  target_compile_options(dunlin-${copy} PRIVATE ${${copy}_options})
  target_compile_definitions(dunlin-${copy} PRIVATE dn_cpu_create=dn_cpu_create_${copy})
  join_objects(${copy}.o $<TARGET_OBJECTS:dunlin-${copy}> dunlin-${copy} --keep-global-symbol=dn_cpu_create_${copy})
  target_sources(dunlin-core PRIVATE ${copy}.o)
  target_compile_definitions(dunlin-core PRIVATE DN_HAS_COPIES)
  list(APPEND core_objects "${CMAKE_CURRENT_BINARY_DIR}/${copy}.o")
endforeach()

# libdunlin, which shows only the names in dunlin.h. It is static, unless BUILD_SHARED_LIBS is on.
join_objects(dunlin.o "${core_objects}" dunlin-core --localize-hidden)
add_library(dunlin dunlin.o)
add_library(dunlin::dunlin ALIAS dunlin)
target_include_directories(dunlin INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(dunlin PRIVATE Threads::Threads m)
set_target_properties(dunlin PROPERTIES LINKER_LANGUAGE C VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

add_executable(dunlin-run tools/dunlin_run.c)
target_include_directories(dunlin-run PRIVATE src)
target_link_libraries(dunlin-run PRIVATE dunlin-core)

add_executable(list-operators tools/list_operators.c)
target_include_directories(list-operators PRIVATE src)
target_link_libraries(list-operators PRIVATE dunlin-core)

include(cmake/install.cmake)

if(NOT DUNLIN_TESTS AND PROJECT_IS_TOP_LEVEL)
  add_subdirectory(tests/conformance EXCLUDE_FROM_ALL) # for running the cases on each copy
endif()

if(DUNLIN_TESTS)
  enable_testing()
  add_subdirectory(tests/conformance)
  add_test(NAME docs_list_every_operator WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/docs"
           COMMAND sh -c "\"$0\" ../tools/peer-operators.txt < operators.md | diff operators.md - || { echo 'Run make docs.'; exit 1; }"
                   $<TARGET_FILE:list-operators>)
  add_executable(example-digits examples/c/digits.c)
  target_link_libraries(example-digits PRIVATE dunlin-core)
  find_path(CMOCKA_INCLUDE_DIR cmocka.h REQUIRED)
  find_library(CMOCKA_LIBRARY cmocka REQUIRED)

  file(GLOB support_sources CONFIGURE_DEPENDS tests/c/support/*.c)
  add_library(test_support OBJECT ${support_sources})
  target_include_directories(test_support PUBLIC src tests/c)
  target_include_directories(test_support SYSTEM PUBLIC "${CMOCKA_INCLUDE_DIR}")
  target_link_libraries(test_support PUBLIC dunlin-core "${CMOCKA_LIBRARY}" Threads::Threads m)

  add_subdirectory(tests/fuzz)

  add_executable(plant-race EXCLUDE_FROM_ALL tests/c/plant_race.c)
  target_include_directories(plant-race PRIVATE src)
  target_link_libraries(plant-race PRIVATE Threads::Threads)

  file(GLOB test_sources CONFIGURE_DEPENDS tests/c/test_*.c)
  foreach(source IN LISTS test_sources)
    get_filename_component(name "${source}" NAME_WE)
    add_executable(${name} "${source}")
    target_link_libraries(${name} PRIVATE test_support)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  endforeach()
endif()
