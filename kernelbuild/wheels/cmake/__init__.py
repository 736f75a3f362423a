"""The CMake project of a wheel, and the package that `find_package(kernelbuild)` finds."""
