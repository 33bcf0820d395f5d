# Training, WebGPU and WebGL are side modules, which js/wasm/side-module.ts links to a build when they are first needed.
# Each comes in one form for plain memories and one for shared ones.
find_program(NODE node REQUIRED)
add_custom_target(side-imports)

function(add_side_module name sources exports)
  add_library(${name} OBJECT ${sources})
  target_compile_options(${name} PRIVATE -fPIC -fvisibility=hidden)
  foreach(target dunlin-${name} dunlin-${name}-threads)
    add_executable(${target} $<TARGET_OBJECTS:${name}>)
    set_target_properties(${target} PROPERTIES SUFFIX .wasm LINKER_LANGUAGE C)
    target_link_options(${target} PRIVATE ${WASM_LINK_OPTIONS} -nostdlib ${exports}
      LINKER:-shared,--experimental-pic,-Bsymbolic,--gc-sections,--no-export-dynamic,--no-entry,--strip-debug
      LINKER:--unresolved-symbols=import-dynamic)
  endforeach()
  target_link_options(dunlin-${name}-threads PRIVATE
    LINKER:--shared-memory,--max-memory=4294967296,--no-check-features LINKER:--extra-features=bulk-memory)
  add_custom_command(OUTPUT ${name}-imports.txt DEPENDS dunlin-${name} scripts/list-imports.mjs VERBATIM
    COMMAND "${NODE}" "${PROJECT_SOURCE_DIR}/scripts/list-imports.mjs" dunlin-${name}.wasm ${name}-imports.txt)
  add_custom_target(${name}-imports DEPENDS ${name}-imports.txt dunlin-${name}-threads)
  add_dependencies(side-imports ${name}-imports)
endfunction()

set(training_sources ${core_sources})
list(FILTER training_sources INCLUDE REGEX "/src/(train|grad)/|/src/onnx/(write|fields)\\.c$")
declared_exports(training_exports js/host/trainer-abi.ts)
add_side_module(training "${training_sources};src/wasm/training.c" "${training_exports}")

set(webgpu_sources ${core_sources})
list(FILTER webgpu_sources INCLUDE REGEX "/src/gpu/webgpu/|/webgpu-wgsl\\.c$")
add_side_module(webgpu "${webgpu_sources};src/wasm/webgpu.c" "")

set(webgl_sources ${core_sources})
list(FILTER webgl_sources INCLUDE REGEX "/src/gpu/webgl/|/glsl\\.c$")
add_side_module(webgl "${webgl_sources};src/wasm/webgl.c" "")

# Makes a build export what the side modules import.
function(take_side_modules target)
  add_dependencies(${target} side-imports)
  foreach(name training webgpu webgl)
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${PROJECT_BINARY_DIR}/${name}-imports.txt")
    target_link_options(${target} PRIVATE @${name}-imports.txt)
  endforeach()
  target_link_options(${target} PRIVATE LINKER:--export-table,--growable-table)
endfunction()
