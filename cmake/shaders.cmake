# Embeds each NAME.wgsl of src/gpu as the C string dn_wgsl_NAME, without its comments and indentation. Likewise for
# GLSL. Each folder's go in one file, so that a side module can have its own.
file(GLOB_RECURSE shader_files CONFIGURE_DEPENDS src/gpu/*.wgsl src/gpu/*.glsl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shader_files})

foreach(path IN LISTS shader_files)
  get_filename_component(name "${path}" NAME_WE)
  string(REGEX MATCH "[a-z]+$" language "${path}")
  file(READ "${path}" text)
  string(REGEX REPLACE "\n *//[^\n]*" "" text "\n${text}")
  string(REGEX REPLACE " *//[^\n]*" "" text "${text}")
  string(REGEX REPLACE "\n +" "\n" text "${text}")
  string(REPLACE "\n" "\\n\"\n\"" text "${text}")
  set(folder ${language})
  if(path MATCHES "/webgpu/wgsl/[^/]*$")
    set(folder webgpu-wgsl)
  endif()
  string(APPEND ${folder}_definitions "const char dn_${language}_${name}[] = \"${text}\";\n")
endforeach()

foreach(folder wgsl glsl webgpu-wgsl)
  file(CONFIGURE OUTPUT ${folder}.c CONTENT "@${folder}_definitions@" @ONLY)
  list(APPEND core_sources "${CMAKE_CURRENT_BINARY_DIR}/${folder}.c")
endforeach()
