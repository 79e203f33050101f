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
stagewise_sources(stagewise_cuda . kernels schedule)
target_include_directories(stagewise_cuda SYSTEM PUBLIC ${CUDA_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
target_include_directories(stagewise_cuda PRIVATE ${STAGEWISE_PUBLIC_FOLDERS})
target_link_libraries(stagewise_cuda PRIVATE fmt::fmt)
target_compile_definitions(stagewise_cuda PRIVATE STAGEWISE_VERSION="${PROJECT_VERSION}")

# A sanitizer has only the simulator to look at.
if(STAGEWISE_SANITIZE)
  return()
endif()

# nvcc is called by hand, since this CMake cannot ask it for C++20.
list(TRANSFORM STAGEWISE_PUBLIC_FOLDERS PREPEND -I OUTPUT_VARIABLE public_folders)
set(compile ${NVCC_PROGRAM} -std=c++20 --expt-relaxed-constexpr -ccbin ${CMAKE_CXX_COMPILER}
  -Xcompiler -fPIC -I${PROJECT_SOURCE_DIR} ${public_folders})

# An nvcc that is too old for C++20 or for the host's compiler costs only this backend. The trial
# goes as far as the PTX, and is repeated when either compiler changes.
file(TIMESTAMP ${nvcc} nvcc_time)
set(toolchain "${nvcc} ${nvcc_time} ${CMAKE_CXX_COMPILER} ${CMAKE_CXX_COMPILER_VERSION}")
if(NOT STAGEWISE_NVCC_SUITS STREQUAL toolchain)
  execute_process(
    COMMAND ${compile} -arch=compute_75 --ptx ${CMAKE_CURRENT_SOURCE_DIR}/device/launch.cu -o /dev/null
    RESULT_VARIABLE status ERROR_VARIABLE complaint)
  if(NOT status EQUAL 0)
    string(SUBSTRING "${complaint}" 0 1000 complaint)
    message(WARNING "The cuda backend is not built, since ${nvcc} cannot compile it:\n${complaint}")
    return()
  endif()
  set(STAGEWISE_NVCC_SUITS "${toolchain}" CACHE INTERNAL "The compilers that passed the trial")
endif()

# A driver refuses PTX from a newer toolkit than its own, so each generation of cards from 7.5 on
# gets machine code. That of its first member runs on the others. The PTX is for cards yet to come.
# The source is compiled twice, since TensorFloat-32 came with 8.0.
execute_process(COMMAND ${NVCC_PROGRAM} --list-gpu-code OUTPUT_VARIABLE codes)
string(REGEX MATCHALL "[0-9]+" codes "${codes}")
list(SORT codes COMPARE NATURAL)
set(last_generation 0)
foreach(code IN LISTS codes)
  math(EXPR generation "${code} / 10")
  if(code GREATER_EQUAL 75 AND generation GREATER last_generation)
    if(code LESS 80)
      list(APPEND targets -gencode arch=compute_75,code=sm_${code})
    else()
      list(APPEND targets -gencode arch=compute_80,code=sm_${code})
    endif()
    set(last_generation ${generation})
  endif()
endforeach()
list(APPEND targets -gencode arch=compute_80,code=compute_80)
if(CMAKE_CXX_FLAGS MATCHES "-Werror( |$)")
  list(APPEND compile -Werror all-warnings)
endif()

stagewise_plugin(cuda device)
foreach(name attention launch)
  add_custom_command(OUTPUT ${name}.o
    COMMAND ${compile} -O3 ${targets} -MD -MF ${name}.d
      -c ${CMAKE_CURRENT_SOURCE_DIR}/device/${name}.cu -o ${CMAKE_CURRENT_BINARY_DIR}/${name}.o
    DEPENDS device/${name}.cu
    DEPFILE ${name}.d)
  target_sources(stagewise_backend_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
endforeach()
target_link_libraries(stagewise_backend_cuda PRIVATE ${CMAKE_DL_LIBS}
  stagewise_cuda ${CUDA_cudart_LIBRARY} ${CUDA_cublasLt_LIBRARY} ${CUDA_cudnn_LIBRARY})
