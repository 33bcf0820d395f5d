# Builds the example against an installed Dunlin. docs/c.md has the commands.
cmake_minimum_required(VERSION 3.21)
project(digits LANGUAGES C)

find_package(dunlin 0.1 REQUIRED)
add_executable(digits digits.c)
target_link_libraries(digits PRIVATE dunlin::dunlin)
