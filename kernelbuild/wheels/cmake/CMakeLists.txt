# The CMake project of every wheel that the backend kernelbuild.build makes.
cmake_minimum_required(VERSION 3.26...4.0)
project(kernelbuild_wheel LANGUAGES C)

include("${CMAKE_CURRENT_LIST_DIR}/kernelbuild-config.cmake")
kernelbuild_add_modules(PROJECT_DIR "${KERNELBUILD_PROJECT_DIR}" REPORT "${KERNELBUILD_REPORT}")
