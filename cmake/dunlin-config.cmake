# What find_package(dunlin) reads. It defines the target dunlin::dunlin.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/dunlin-targets.cmake")
