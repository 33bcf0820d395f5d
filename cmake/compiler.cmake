# The build for the `dunlin` command: the simd build's objects, and src/compile. js/cli/compiler.ts calls it.
file(GLOB compiler_sources CONFIGURE_DEPENDS src/compile/*.c)
add_executable(dunlin-compiler $<TARGET_OBJECTS:common> $<TARGET_OBJECTS:dunlin-simd> ${compiler_sources}
  src/wasm/webgpu.c src/wasm/webgl.c)
set_target_properties(dunlin-compiler PROPERTIES SUFFIX .wasm)
foreach(name compiler_create fix_shape trace describe_nodes plan_for accepts describe_halos arrange
             write_shard write_graph read_tensor_file write_tensor_file)
  target_link_options(dunlin-compiler PRIVATE LINKER:--export=dn_${name})
endforeach()
