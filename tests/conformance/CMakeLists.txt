add_executable(dunlin-cases main.c case.c sample.c)
target_compile_definitions(dunlin-cases PRIVATE _POSIX_C_SOURCE=200809L)
target_link_libraries(dunlin-cases PRIVATE dunlin-core m)
set_target_properties(dunlin-cases PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
