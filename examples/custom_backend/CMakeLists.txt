# A project of its own: a backend as a plug-in.
#
#   STAGEWISE_BACKEND_PATH=build stagewise run model.onnx in.npy --place Relu=rectifier
cmake_minimum_required(VERSION 3.25)
project(custom_backend LANGUAGES CXX)

find_package(stagewise 0.1 REQUIRED)

add_library(stagewise_backend_rectifier MODULE rectifier.cpp)
target_link_libraries(stagewise_backend_rectifier PRIVATE stagewise::stagewise)
