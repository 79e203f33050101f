# A project of its own: a library of functions, and a program that loads a pipeline file with them.
cmake_minimum_required(VERSION 3.25)
project(function_library LANGUAGES CXX)

set(STAGEWISE_URL "" CACHE STRING "A git URL to build Stagewise from, if it is not installed")
if(STAGEWISE_URL)
  include(FetchContent)
  FetchContent_Declare(stagewise GIT_REPOSITORY ${STAGEWISE_URL} GIT_TAG origin/HEAD)
  FetchContent_MakeAvailable(stagewise)
else()
  find_package(stagewise 0.1 REQUIRED)
endif()

add_library(my_functions MODULE functions.cpp)
target_link_libraries(my_functions PRIVATE stagewise::stagewise)

add_executable(my_program main.cpp)
target_link_libraries(my_program PRIVATE stagewise::stagewise)

# Paths in a pipeline file are relative to it, so it goes beside the library.
configure_file(pipeline.yaml . COPYONLY)
