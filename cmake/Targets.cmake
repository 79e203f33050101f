# How every target of the project is set up.

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
    ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE_PROGRAM})
elseif(PROJECT_IS_TOP_LEVEL)
  # ccache makes paths relative. Without it, __FILE__ would put this machine's into the packages.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fmacro-prefix-map=${PROJECT_SOURCE_DIR}=.>
    $<$<COMPILE_LANGUAGE:CXX>:-fmacro-prefix-map=${PROJECT_BINARY_DIR}=build>)
endif()

# A project that sets no build type would otherwise get kernels that are many times slower.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  string(PREPEND CMAKE_CXX_FLAGS "-O2 -DNDEBUG ")
endif()

# Other processors compute as x86 does. A fused multiply-add that the code did not ask for would move
# results that are then rounded, such as quantised values and the pixels that Resize picks.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fsigned-char;-Wno-psabi>")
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

# Keeps files out of the units below. It must come before their target's sources are gathered.
function(stagewise_keep_apart)
  file(GLOB files ${ARGN})
  set_source_files_properties(${files} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# Replaces the files in the named list by units that include up to 16 each. Parsing and instantiating
# the standard library is two thirds of the time of a small file. CMake's own unity builds hold
# absolute paths, with which ccache could not share objects between build folders.
function(stagewise_unite list unit)
  set(result)
  set(joined)
  foreach(source IN LISTS ${list})
    get_source_file_property(is_apart ${source} SKIP_UNITY_BUILD_INCLUSION)
    if(is_apart)
      list(APPEND result ${source})
    else()
      file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${source})
      list(APPEND joined "#include \"${path}\"\n")
    endif()
  endforeach()
  list(LENGTH joined count)
  foreach(first RANGE 0 ${count} 16)
    if(first LESS count)
      list(SUBLIST joined ${first} 16 lines)
      string(JOIN "" text ${lines})
      file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/units/${unit}${first}.cpp CONTENT "${text}")
      list(APPEND result ${CMAKE_BINARY_DIR}/units/${unit}${first}.cpp)
    endif()
  endforeach()
  set(${list} ${result} PARENT_SCOPE)
endfunction()

# Gives a target every source file in the listed folders, so that a new file needs no listing.
function(stagewise_sources target)
  foreach(folder IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    string(REGEX REPLACE "/$" "" folder ${folder})
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    list(LENGTH sources count)
    if(STAGEWISE_UNITS AND count GREATER 1)
      file(RELATIVE_PATH unit ${PROJECT_SOURCE_DIR} ${folder})
      stagewise_unite(sources ${unit}/)
    endif()
    target_sources(${target} PRIVATE ${sources})
  endforeach()
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  # Designated initialisers leave fields at their defaults on purpose.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
  # GCC takes a unit's files for headers, and Clang reports what GCC's library deprecates in itself.
  target_compile_options(${target} PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>
    $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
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
  if(NOT STAGEWISE_SANITIZE)
    stagewise_keep_apart(${ARGN})
    set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O3)
  endif()
endfunction()

# Sanitized builds compile in less than half the time unoptimised, which only arithmetic cannot bear.
function(stagewise_computes target)
  if(STAGEWISE_SANITIZE)
    target_compile_options(${target} PRIVATE -O1)
  endif()
endfunction()

function(stagewise_program target)
  add_executable(${target})
  stagewise_sources(${target} ${ARGN})
endfunction()

# A backend that is loaded on demand. The program does not depend on it, so it comes with `all`.
function(stagewise_plugin name)
  set(target stagewise_backend_${name})
  add_library(${target} MODULE)
  stagewise_sources(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE stagewise fmt::fmt)
  target_compile_definitions(${target} PRIVATE STAGEWISE_VERSION="${PROJECT_VERSION}")
  target_link_options(${target} PRIVATE ${STAGEWISE_NO_UNDEFINED})
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/stagewise)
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
