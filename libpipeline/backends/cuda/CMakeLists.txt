find_program(NVCC_PROGRAM nvcc HINTS ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(NVCC_PROGRAM)
  file(REAL_PATH ${NVCC_PROGRAM} nvcc)
  cmake_path(GET nvcc PARENT_PATH programs)
  set(roots ${programs}/.. /usr/local/cuda ${CUDNN_ROOT})
  find_path(CUDA_INCLUDE_DIR cublasLt.h HINTS ${roots} PATH_SUFFIXES include)
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${roots} PATH_SUFFIXES include)
  foreach(library cudart cublasLt cudnn)
    find_library(CUDA_${library}_LIBRARY ${library} HINTS ${roots} PATH_SUFFIXES lib64 lib)
  endforeach()
endif()
if(NOT (CUDA_INCLUDE_DIR AND CUDNN_INCLUDE_DIR AND CUDA_cudart_LIBRARY AND CUDA_cublasLt_LIBRARY
        AND CUDA_cudnn_LIBRARY))
  message(STATUS "The cuda backend is not built: nvcc, cuBLASLt or cuDNN 9 was not found")
  return()
endif()

# All but the kernels' launch and NVIDIA's libraries, which the tests also link with a simulator.
add_library(stagewise_cuda OBJECT)
stagewise_sources(stagewise_cuda . kernels)
target_include_directories(stagewise_cuda SYSTEM PUBLIC ${CUDA_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
target_include_directories(stagewise_cuda PRIVATE ${STAGEWISE_PUBLIC_FOLDERS})
target_link_libraries(stagewise_cuda PRIVATE fmt::fmt)
target_compile_definitions(stagewise_cuda PRIVATE STAGEWISE_VERSION="${PROJECT_VERSION}")

# A sanitizer has only the simulator to look at.
if(STAGEWISE_SANITIZE)
  return()
endif()

# By hand, since this CMake cannot ask nvcc for C++20. Other cards compile the PTX when it is loaded.
list(TRANSFORM STAGEWISE_PUBLIC_FOLDERS PREPEND -I OUTPUT_VARIABLE public_folders)
add_custom_command(OUTPUT launch.o
  COMMAND ${NVCC_PROGRAM} -std=c++20 -O3 --expt-relaxed-constexpr -Werror all-warnings
    -ccbin ${CMAKE_CXX_COMPILER} -Xcompiler -fPIC -I${PROJECT_SOURCE_DIR} ${public_folders}
    -gencode arch=compute_75,code=compute_75 -gencode arch=compute_80,code=sm_80
    -gencode arch=compute_90,code=sm_90
    -MD -MF launch.d -c ${CMAKE_CURRENT_SOURCE_DIR}/device/launch.cu
    -o ${CMAKE_CURRENT_BINARY_DIR}/launch.o
  DEPENDS device/launch.cu
  DEPFILE launch.d)

stagewise_plugin(cuda device)
target_sources(stagewise_backend_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/launch.o)
target_link_libraries(stagewise_backend_cuda PRIVATE
  stagewise_cuda ${CUDA_cudart_LIBRARY} ${CUDA_cublasLt_LIBRARY} ${CUDA_cudnn_LIBRARY})
