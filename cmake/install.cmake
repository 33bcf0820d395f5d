# `cmake --install`: the header, the library, dunlin-run, a CMake package and a pkg-config file.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS dunlin EXPORT dunlin INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS dunlin-run)
install(FILES include/dunlin.h TYPE INCLUDE)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/dunlin")
install(EXPORT dunlin NAMESPACE dunlin:: FILE dunlin-targets.cmake DESTINATION "${package_folder}")
write_basic_package_version_file(dunlin-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/dunlin-config.cmake "${PROJECT_BINARY_DIR}/dunlin-config-version.cmake"
        DESTINATION "${package_folder}")

# Its paths start from its own folder, so that `--prefix` works and the installed tree can be moved.
file(RELATIVE_PATH headers "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
if(BUILD_SHARED_LIBS)
  set(private_libraries "\nLibs.private:")
endif()
file(CONFIGURE OUTPUT dunlin.pc @ONLY CONTENT [[
Name: dunlin
Description: A small, fast ONNX engine
Version: @PROJECT_VERSION@
Cflags: -I${pcfiledir}/@headers@
Libs: -L${pcfiledir}/.. -ldunlin@private_libraries@ -lm -pthread
]])
install(FILES "${PROJECT_BINARY_DIR}/dunlin.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
