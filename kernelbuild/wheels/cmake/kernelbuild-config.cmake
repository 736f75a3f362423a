# Builds and installs the modules that a pyproject.toml lists.
#
# kernelbuild compiles, with the compiler and flags that CMake chose, while CMake configures: only then is the list of
# objects known. CMake links them, and configures again when a file that the kernels read changes. If CMake chose
# MSVC, clang-cl compiles in its place.

if(CMAKE_VERSION VERSION_LESS 3.26)
  message(FATAL_ERROR "kernelbuild needs CMake 3.26: ask for it in cmake_minimum_required")
endif()
cmake_policy(VERSION 3.26...4.0)
enable_language(C)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)

# Sets `out` to the list of strings that the remaining arguments select in `json`.
function(_kernelbuild_strings out json)
  string(JSON count LENGTH "${json}" ${ARGN})
  set(items "")
  set(index 0)
  while(index LESS count)
    string(JSON item GET "${json}" ${ARGN} ${index})
    list(APPEND items "${item}")
    math(EXPR index "${index} + 1")
  endwhile()
  set(${out} "${items}" PARENT_SCOPE)
endfunction()

# Sets `out` to the flags that CMake would give the C compiler, as one command line.
function(_kernelbuild_c_flags out)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" config)
  set(flags "${CMAKE_C_COMPILER_ARG1} ${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${config}}")
  if(CMAKE_C_COMPILER_TARGET AND CMAKE_C_COMPILE_OPTIONS_TARGET)
    string(APPEND flags " ${CMAKE_C_COMPILE_OPTIONS_TARGET}${CMAKE_C_COMPILER_TARGET}")
  endif()
  if(CMAKE_SYSROOT)
    string(APPEND flags " \"--sysroot=${CMAKE_SYSROOT}\"")
  endif()
  if(APPLE AND CMAKE_OSX_ARCHITECTURES)
    string(APPEND flags " -arch ${CMAKE_OSX_ARCHITECTURES}")
  endif()
  if(APPLE AND IS_DIRECTORY "${CMAKE_OSX_SYSROOT}")
    string(APPEND flags " -isysroot \"${CMAKE_OSX_SYSROOT}\"")
  endif()
  if(APPLE AND CMAKE_OSX_DEPLOYMENT_TARGET)
    string(APPEND flags " -mmacosx-version-min=${CMAKE_OSX_DEPLOYMENT_TARGET}")
  endif()
  set(${out} "${flags}" PARENT_SCOPE)
endfunction()

# kernelbuild_add_modules([PROJECT_DIR <directory of pyproject.toml>] [REPORT <file that gets the text of an error>])
#
# It also defines the library kernelbuild::headers, which puts a header for each module on the include path.
function(kernelbuild_add_modules)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "PROJECT_DIR;REPORT" "")
  if(NOT arg_PROJECT_DIR)
    set(arg_PROJECT_DIR "${CMAKE_SOURCE_DIR}")
  endif()
  cmake_path(ABSOLUTE_PATH arg_PROJECT_DIR NORMALIZE)
  set(editable "")
  if(SKBUILD_STATE STREQUAL "editable")
    set(editable --editable --this-processor)
  endif()
  set(output "${CMAKE_CURRENT_BINARY_DIR}/kernelbuild")
  set(machine "${CMAKE_SYSTEM_PROCESSOR}")
  if(APPLE AND CMAKE_OSX_ARCHITECTURES)
    list(LENGTH CMAKE_OSX_ARCHITECTURES count)
    if(count GREATER 1)
      message(FATAL_ERROR "kernelbuild builds for one architecture at a time: make a wheel for each")
    endif()
    set(machine "${CMAKE_OSX_ARCHITECTURES}")
  elseif(MSVC AND NOT CMAKE_C_COMPILER_ARCHITECTURE_ID STREQUAL "x64")
    # Here CMAKE_SYSTEM_PROCESSOR is the host's, whatever the compiler is for.
    set(machine "${CMAKE_C_COMPILER_ARCHITECTURE_ID}")
  elseif(MSVC)
    set(machine amd64)
  endif()
  _kernelbuild_c_flags(flags)
  set(includes ${Python_INCLUDE_DIRS})
  list(TRANSFORM includes PREPEND "--python-include=")

  execute_process(
    COMMAND "${Python_EXECUTABLE}" -P -m kernelbuild generate --objects "--output=${output}"
            "--cc=${CMAKE_C_COMPILER}" "--cflags=${flags}" "--machine=${machine}"
            "--report=${arg_REPORT}" ${includes} ${editable}
    WORKING_DIRECTORY "${arg_PROJECT_DIR}"
    RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "kernelbuild stopped")
  endif()

  file(READ "${output}/manifest.json" manifest)
  _kernelbuild_strings(inputs "${manifest}" inputs)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs})
  install(DIRECTORY "${output}/python/" DESTINATION .)
  add_library(kernelbuild::headers INTERFACE IMPORTED GLOBAL)
  target_include_directories(kernelbuild::headers INTERFACE "${output}/include")

  string(JSON count LENGTH "${manifest}" extensions)
  math(EXPR last "${count} - 1")
  foreach(index RANGE ${last})
    string(JSON name GET "${manifest}" extensions ${index} name)
    string(JSON destination GET "${manifest}" extensions ${index} destination)
    _kernelbuild_strings(objects "${manifest}" extensions ${index} objects)
    _kernelbuild_strings(link_flags "${manifest}" extensions ${index} link_flags)
    _kernelbuild_strings(bundled "${manifest}" extensions ${index} bundled)
    list(TRANSFORM objects PREPEND "${output}/")

    set(library kernelbuild_extension_${index})
    Python_add_library(${library} MODULE USE_SABI 3.11 WITH_SOABI ${objects})
    set_target_properties(${library} PROPERTIES
      OUTPUT_NAME "${name}" LINKER_LANGUAGE C LIBRARY_OUTPUT_DIRECTORY "${output}/linked/${index}")
    target_link_libraries(${library} PRIVATE ${link_flags} $<$<BOOL:${UNIX}>:m>)
    if(MSVC)
      target_link_options(${library} PRIVATE /Brepro)
      install(FILES ${bundled} DESTINATION "${destination}")
    else()
      set_target_properties(${library} PROPERTIES SUFFIX .abi3.so)
      # Linking with -Ofast or -ffast-math would turn on flush-to-zero in every process that imports the module.
      target_link_options(${library} PRIVATE -O2 -fno-fast-math -fno-unsafe-math-optimizations)
    endif()
    install(TARGETS ${library} LIBRARY DESTINATION "${destination}")
  endforeach()
endfunction()
