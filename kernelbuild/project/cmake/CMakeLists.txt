# The CMake project of every wheel that the backend kernelbuild.build makes.
cmake_minimum_required(VERSION 3.26...4.0)
project(kernelbuild_wheel LANGUAGES C)

# Linking with these would turn on flush-to-zero in every process that imports the module.
string(REGEX REPLACE "-Ofast|-ffast-math|-funsafe-math-optimizations" "" CMAKE_C_FLAGS "${CMAKE_C_FLAGS}")

include("${CMAKE_CURRENT_LIST_DIR}/kernelbuild.cmake")
kernelbuild_add_modules(PROJECT_DIR "${KERNELBUILD_PROJECT_DIR}" REPORT "${KERNELBUILD_REPORT}")
