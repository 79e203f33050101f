# Plug-ins that only the tests see.
set(plugins ${CMAKE_CURRENT_BINARY_DIR}/plugins)
add_library(stagewise_backend_rectifier MODULE)
stagewise_sources(stagewise_backend_rectifier ${PROJECT_SOURCE_DIR}/examples/custom_backend)
target_link_libraries(stagewise_backend_rectifier PRIVATE stagewise)
set_target_properties(stagewise_backend_rectifier PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${plugins})
if(TARGET stagewise_cuda)
  stagewise_plugin(cudasim cuda/simulator)
  target_link_libraries(stagewise_backend_cudasim PRIVATE stagewise_cuda)
  set_target_properties(stagewise_backend_cudasim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${plugins})
endif()

stagewise_program(backends_tests . cuda)
target_link_libraries(backends_tests PRIVATE stagewise_test_support ${CMAKE_DL_LIBS})
add_dependencies(backends_tests stagewise_backend_rectifier)

# Each is skipped where its folder of models is absent, or its backend is not built or lacks its
# device. Any other backend that cannot start fails its tests.
function(stagewise_backend_test name backend models)
  set(must_start OFF)
  if(backend STREQUAL "cpu" OR (TARGET stagewise_backend_${backend}
      AND (NOT backend STREQUAL "cuda" OR EXISTS /dev/nvidiactl)))
    set(must_start ON)
  endif()
  set(environment
    STAGEWISE_BACKEND_PATH=${plugins} STAGEWISE_MODELS=${models}
    STAGEWISE_TEST_BACKEND=${backend} STAGEWISE_TEST_BACKEND_MUST_START=${must_start})
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES
    SKIP_REGULAR_EXPRESSION "skipped: there is no" ENVIRONMENT "${environment}")
endfunction()

set(shared ${PROJECT_SOURCE_DIR}/../shared)
stagewise_backend_test(placement cpu "" backends_tests --test-suite-exclude=cuda,ort,simulated)
stagewise_backend_test(ort ort "" backends_tests --test-suite=ort)
stagewise_backend_test(ort_shared ort ${shared} model_tests --test-suite=placed)
foreach(backend cuda cudasim)
  stagewise_backend_test(${backend} ${backend} "" backends_tests --test-suite=cuda)
  stagewise_backend_test(${backend}_conformance ${backend} ${ONNX_TEST_DATA}
    model_tests --test-suite=conformance)
endforeach()
if(TARGET stagewise_backend_cudasim)
  stagewise_backend_test(simulated cudasim "" backends_tests --test-suite=simulated)
endif()
stagewise_backend_test(cuda_shared cuda ${shared} model_tests --test-suite=placed)
