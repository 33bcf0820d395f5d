# Embeds each src/gpu/wgsl/NAME.wgsl as the C string dn_wgsl_NAME, without its comments and indentation.
# Likewise for GLSL.
file(GLOB shader_files CONFIGURE_DEPENDS src/gpu/wgsl/*.wgsl src/gpu/glsl/*.glsl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shader_files})

foreach(path IN LISTS shader_files)
  get_filename_component(name "${path}" NAME_WE)
  string(REGEX MATCH "[a-z]+$" language "${path}")
  file(READ "${path}" text)
  string(REGEX REPLACE "\n *//[^\n]*" "" text "\n${text}")
  string(REGEX REPLACE " *//[^\n]*" "" text "${text}")
  string(REGEX REPLACE "\n +" "\n" text "${text}")
  string(REPLACE "\n" "\\n\"\n\"" text "${text}")
  string(APPEND ${language}_definitions "const char dn_${language}_${name}[] = \"${text}\";\n")
endforeach()

foreach(language wgsl glsl)
  file(CONFIGURE OUTPUT ${language}.c CONTENT "@${language}_definitions@" @ONLY)
  list(APPEND core_sources "${CMAKE_CURRENT_BINARY_DIR}/${language}.c")
endforeach()
