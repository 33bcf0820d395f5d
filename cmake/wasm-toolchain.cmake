# Finds a clang that builds WebAssembly, and the WASI libc to go with it. In order: the wasi-sdk that
# WASI_SDK_PATH names (or /opt/wasi-sdk), Homebrew's LLVM, Debian's packages.
#
# `cmake -P cmake/wasm-toolchain.cmake` fails where there is none.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR wasm32)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

# Takes the toolchain if none is taken yet and all its parts are there. Extra arguments are link options.
macro(try_toolchain clang linker sysroot)
  foreach(triple wasm32-wasip1 wasm32-wasi)
    if(NOT WASM_CLANG AND EXISTS "${clang}" AND EXISTS "${linker}" AND EXISTS "${sysroot}/lib/${triple}/libc.a")
      execute_process(COMMAND "${clang}" --target=${triple} ${ARGN} --print-libgcc-file-name
                      OUTPUT_VARIABLE builtins OUTPUT_STRIP_TRAILING_WHITESPACE)
      if(EXISTS "${builtins}")
        set(WASM_CLANG "${clang}")
        set(WASM_LINK_OPTIONS "-fuse-ld=${linker}" ${ARGN})
        set(CMAKE_C_COMPILER_TARGET ${triple})
        set(CMAKE_SYSROOT "${sysroot}")
      endif()
    endif()
  endforeach()
endmacro()

unset(WASM_CLANG)
foreach(sdk "$ENV{WASI_SDK_PATH}" /opt/wasi-sdk)
  try_toolchain("${sdk}/bin/clang" "${sdk}/bin/wasm-ld" "${sdk}/share/wasi-sysroot")
endforeach()
foreach(brew "$ENV{HOMEBREW_PREFIX}" /opt/homebrew /usr/local /home/linuxbrew/.linuxbrew)
  try_toolchain("${brew}/opt/llvm/bin/clang" "${brew}/opt/lld/bin/wasm-ld" "${brew}/opt/wasi-libc/share/wasi-sysroot"
                "-resource-dir=${brew}/opt/wasi-runtimes/share/wasi-runtimes")
endforeach()
foreach(version 19 20 21 22 18)
  try_toolchain(/usr/bin/clang-${version} /usr/bin/wasm-ld-${version} /usr)
endforeach()

if(NOT WASM_CLANG)
  message(FATAL_ERROR "No clang with wasm-ld and a WASI libc was found. Run `scripts/need.sh wasm`, "
                      "or set WASI_SDK_PATH to a wasi-sdk.")
endif()
set(CMAKE_C_COMPILER "${WASM_CLANG}")
