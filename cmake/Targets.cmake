# How every target of the project is set up.

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
    ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE_PROGRAM})
endif()

# A project that sets no build type would otherwise get kernels that are many times slower.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  string(PREPEND CMAKE_CXX_FLAGS "-O2 -DNDEBUG ")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Each layer has its share of <stagewise/...>.
set(STAGEWISE_PUBLIC_FOLDERS
  ${PROJECT_SOURCE_DIR}/graph/include
  ${PROJECT_SOURCE_DIR}/actors/include
  ${PROJECT_SOURCE_DIR}/libpipeline/include)

# Gives a target every source file in the listed folders, so that a new file needs no listing.
function(stagewise_sources target)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  target_sources(${target} PRIVATE ${sources})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  # Designated initialisers leave fields at their defaults on purpose.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
endfunction()

# A part of the one shared library. Arguments after USES are the libraries that it needs.
function(stagewise_part target)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" USES)
  add_library(${target} OBJECT)
  stagewise_sources(${target} ${part_UNPARSED_ARGUMENTS})
  target_include_directories(${target} PRIVATE ${STAGEWISE_PUBLIC_FOLDERS})
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  target_link_libraries(${target} PRIVATE fmt::fmt ${part_USES})
endfunction()

# For files with plain loops that matter. At -O2, GCC vectorises only loops of a known length.
function(stagewise_vectorise)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O3)
endfunction()

function(stagewise_program target)
  add_executable(${target})
  stagewise_sources(${target} ${ARGN})
endfunction()

# A backend that is loaded on demand. Whatever needs the program gets it too.
function(stagewise_plugin name)
  set(target stagewise_backend_${name})
  add_library(${target} MODULE)
  stagewise_sources(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE stagewise fmt::fmt)
  target_compile_definitions(${target} PRIVATE STAGEWISE_VERSION="${PROJECT_VERSION}")
  target_link_options(${target} PRIVATE LINKER:--no-undefined)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/stagewise)
  add_dependencies(stagewise_cli ${target})
endfunction()

# Below the folder of the library, where that looks for them.
function(stagewise_install_plugins folder)
  foreach(backend cuda ort)
    if(TARGET stagewise_backend_${backend})
      set_target_properties(stagewise_backend_${backend} PROPERTIES
        INSTALL_RPATH $ORIGIN/.. INSTALL_RPATH_USE_LINK_PATH ON)
      install(TARGETS stagewise_backend_${backend} DESTINATION ${folder}/stagewise COMPONENT ${backend})
    endif()
  endforeach()
endfunction()
