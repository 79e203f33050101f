# scripts/onnxruntime installs it in the build folder.
set(ONNXRUNTIME_ROOT ${PROJECT_BINARY_DIR}/onnxruntime CACHE PATH
  "An ONNX Runtime release or conda environment, if CMake does not find one")
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h
  HINTS ${ONNXRUNTIME_ROOT}/include PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime HINTS ${ONNXRUNTIME_ROOT}/lib)
if(NOT ONNXRUNTIME_INCLUDE_DIR OR NOT ONNXRUNTIME_LIBRARY)
  message(STATUS "The ort backend is not built: ONNX Runtime was not found")
  return()
endif()

# It opens the library itself, so that it can say why that fails.
stagewise_plugin(ort .)
target_include_directories(stagewise_backend_ort SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(stagewise_backend_ort PRIVATE ${CMAKE_DL_LIBS})

# A link beside the plug-in leads it to this machine's library. Packages leave the link out.
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/stagewise)
file(CREATE_LINK ${ONNXRUNTIME_LIBRARY} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/stagewise/libonnxruntime.so
  SYMBOLIC)

# conda's build may need the newer C++ library that lies beside it, and a process has only one. A link
# makes the programs of the build folder take that one for as long as it is there.
cmake_path(REPLACE_FILENAME ONNXRUNTIME_LIBRARY libstdc++.so.6 OUTPUT_VARIABLE its_runtime)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
  OUTPUT_VARIABLE our_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
foreach(runtime its_runtime our_runtime)
  file(REAL_PATH ${${runtime}} real)
  string(REGEX MATCH "[0-9.]+$" ${runtime}_version ${real})
endforeach()
if(EXISTS ${its_runtime} AND "0${its_runtime_version}" VERSION_GREATER "0${our_runtime_version}")
  file(CREATE_LINK ${its_runtime} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libstdc++.so.6 SYMBOLIC)
endif()
