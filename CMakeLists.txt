cmake_minimum_required(VERSION 3.25)
project(stagewise VERSION 0.1.0 LANGUAGES CXX)

option(STAGEWISE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(STAGEWISE_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(STAGEWISE_INSTALL "Add the rules for installing" ON)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(graph)
add_subdirectory(actors)
add_subdirectory(libpipeline)

if(STAGEWISE_INSTALL)
  include(cmake/Install.cmake)
endif()
if(STAGEWISE_EXAMPLES)
  add_subdirectory(examples)
endif()
if(STAGEWISE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
