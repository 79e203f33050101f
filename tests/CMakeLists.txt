# The library and the tests' scripts start these programs from bin/. So for another processor, each
# is a script there that starts the emulator.
set(programs ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
if(CMAKE_CROSSCOMPILING_EMULATOR)
  if(STAGEWISE_EXAMPLES)
    set(example failover)
  endif()
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  foreach(target stagewise_cli ${example})
    set_target_properties(${target} PROPERTIES
      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_SYSTEM_PROCESSOR})
    file(GENERATE OUTPUT ${programs}/$<TARGET_FILE_NAME:${target}>
      CONTENT "#!/bin/sh\nexec '${emulator}' '$<TARGET_FILE:${target}>' \"$@\"\n"
      FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  endforeach()
endif()

add_library(test_modules MODULE)
stagewise_sources(test_modules libpipeline/library)
target_link_libraries(test_modules PRIVATE stagewise)

stagewise_keep_apart(support/doctest.cpp support/main.cpp)
add_library(stagewise_test_support STATIC)
stagewise_sources(stagewise_test_support support)
target_link_libraries(stagewise_test_support
  PUBLIC stagewise doctest::doctest fmt::fmt nlohmann_json::nlohmann_json rapidcheck
  PRIVATE JPEG::JPEG PNG::PNG)
target_compile_definitions(stagewise_test_support PUBLIC
  DOCTEST_CONFIG_SUPER_FAST_ASSERTS DOCTEST_CONFIG_USE_STD_HEADERS)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22)
  # For __COUNTER__ in doctest's macros.
  target_compile_options(stagewise_test_support PUBLIC -Wno-c2y-extensions)
endif()
target_compile_definitions(stagewise_test_support PRIVATE
  STAGEWISE_PROGRAM="${programs}/stagewise"
  STAGEWISE_TEST_LIBRARY="$<TARGET_FILE:test_modules>")
add_dependencies(stagewise_test_support stagewise_cli test_modules)

# One program for the tests in the listed folders.
function(stagewise_suite name)
  stagewise_program(${name}_tests ${ARGN})
  target_link_libraries(${name}_tests PRIVATE stagewise_test_support)
  add_test(NAME ${name} COMMAND ${name}_tests --test-suite-exclude=mixed,page,partitions)
endfunction()

stagewise_suite(graph graph graph/onnx graph/ops graph/plan)
target_link_libraries(graph_tests PRIVATE onnx_proto)
target_compile_definitions(graph_tests PRIVATE STAGEWISE_DOCS="${PROJECT_SOURCE_DIR}/docs")

stagewise_suite(actors actors actors/cluster)

stagewise_suite(cpu libpipeline/backends/cpu)
target_link_libraries(cpu_tests PRIVATE stagewise_highway)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # An emulated Cortex-A72 has no dot product, so the choice at run time is tested too.
  add_test(NAME cpu_without_dot_product COMMAND cpu_tests)
  set_tests_properties(cpu_without_dot_product PROPERTIES ENVIRONMENT
    $<IF:$<BOOL:${CMAKE_CROSSCOMPILING_EMULATOR}>,QEMU_CPU=cortex-a72,STAGEWISE_MAX_ISA=neon>)
  if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT STAGEWISE_SANITIZE)
    add_test(NAME spills COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/spills.py ${CMAKE_OBJDUMP}
      $<FILTER:$<TARGET_OBJECTS:stagewise_cpu>,INCLUDE,simd/tile|simd/blocks> COMMAND_EXPAND_LISTS)
  endif()
endif()

stagewise_suite(api libpipeline libpipeline/builtin libpipeline/compose libpipeline/pipeline_file
  libpipeline/planning libpipeline/report)

stagewise_suite(remote libpipeline/remote)
target_compile_definitions(remote_tests PRIVATE
  STAGEWISE_PINNED_PROTOCOL="${CMAKE_CURRENT_SOURCE_DIR}/compatibility/0.2/protocol.txt")
add_test(NAME partitions
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/own-network.sh ${CMAKE_CROSSCOMPILING_EMULATOR}
    $<TARGET_FILE:remote_tests> --test-suite=partitions)
stagewise_suite(generate libpipeline/generate)
add_test(NAME generate_partitions
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/own-network.sh ${CMAKE_CROSSCOMPILING_EMULATOR}
    $<TARGET_FILE:generate_tests> --test-suite=partitions)
set_tests_properties(remote partitions generate generate_partitions
  PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)

stagewise_suite(embed libpipeline/embed)

stagewise_suite(io libpipeline/io libpipeline/text libpipeline/text/jinja libpipeline/text/tokenizer
  libpipeline/checkpoint)
target_link_libraries(io_tests PRIVATE PkgConfig::zip)

stagewise_suite(serve libpipeline/serve)
target_link_libraries(serve_tests PRIVATE stagewise_serve)

stagewise_suite(cli libpipeline/cli)
target_link_libraries(cli_tests PRIVATE onnx_proto PkgConfig::zip)
target_compile_definitions(cli_tests PRIVATE
  STAGEWISE_EXAMPLES="${PROJECT_SOURCE_DIR}/examples"
  STAGEWISE_PAGE_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/libpipeline/cli/page_visitor.js")
add_test(NAME page COMMAND cli_tests --test-suite=page)
set_tests_properties(page PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: there is no" TIMEOUT 300)

# Suites of models from outside the project. Each is skipped where its folder is absent.
stagewise_program(model_tests models)
target_link_libraries(model_tests PRIVATE stagewise_test_support onnx_proto)
function(stagewise_model_suite name folder)
  add_test(NAME ${name} COMMAND model_tests --test-suite=${name})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT STAGEWISE_MODELS=${folder}
    SKIP_REGULAR_EXPRESSION "skipped: there is no folder")
endfunction()
stagewise_model_suite(conformance ${ONNX_TEST_DATA})
stagewise_model_suite(conformance_current ${PROJECT_BINARY_DIR}/onnx-cases)
stagewise_model_suite(shared ${PROJECT_SOURCE_DIR}/../shared)

add_subdirectory(libpipeline/backends)

add_test(NAME includes
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/includes.cmake)

add_test(NAME tutorial
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tutorial.sh ${PROJECT_SOURCE_DIR} ${programs})

add_test(NAME missing_packages
  COMMAND ${CMAKE_COMMAND} --fresh -G Ninja -S ${PROJECT_SOURCE_DIR} -B missing_packages
    -DCMAKE_DISABLE_FIND_PACKAGE_TBB=ON -DCMAKE_DISABLE_FIND_PACKAGE_ZLIB=ON)
set_tests_properties(missing_packages PROPERTIES
  PASS_REGULAR_EXPRESSION "lacks [^\n]*TBB, ZLIB.*sudo apt-get install [^\n]*libtbb-dev zlib1g-dev")
add_test(NAME other_systems COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/other-systems.sh ${PROJECT_SOURCE_DIR})

# Each builds examples/function_library, as a project outside the checkout.
if(STAGEWISE_INSTALL)
  foreach(way install deb fetch)
    add_test(NAME outside_${way}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/outside.sh ${way} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
    set_tests_properties(outside_${way} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1200)
  endforeach()
endif()

if(STAGEWISE_EXAMPLES)
  add_test(NAME demo
    COMMAND fashion_mnist ${PROJECT_SOURCE_DIR}/examples/fashion_mnist/model.onnx ${FASHION_MNIST})
  set_tests_properties(demo PROPERTIES PASS_REGULAR_EXPRESSION "accuracy +9[0-9][.][0-9]+% of 10000 ")

  add_test(NAME first_program COMMAND first_program WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(first_program PROPERTIES
    PASS_REGULAR_EXPRESSION "first -0[.]60[^\n]*\n[^\n]*first -0[.]88[^\n]*\n[^\n]*first -1[.]38")

  add_test(NAME three_modules COMMAND three_modules)
  set_tests_properties(three_modules PROPERTIES PASS_REGULAR_EXPRESSION "^total 36\ntotal 333\n$")

  add_test(NAME fan_out COMMAND fan_out)
  set_tests_properties(fan_out PROPERTIES PASS_REGULAR_EXPRESSION "^2 hits: 30 50\n0 hits:\n$")

  add_test(NAME failover
    COMMAND ${PROJECT_SOURCE_DIR}/examples/failover/run ${programs})
  set_tests_properties(failover PROPERTIES
    PASS_REGULAR_EXPRESSION "is lost.*\n2000 results came for 2000 requests, and 2000 were right")

  add_test(NAME streams COMMAND streams)
  set_tests_properties(streams PROPERTIES PASS_REGULAR_EXPRESSION "^1 100 3 300 5 \n$")
endif()

add_subdirectory(compatibility)
add_subdirectory(fuzz)
add_subdirectory(soak)
add_subdirectory(tsan)
if(NOT STAGEWISE_SANITIZE)
  add_subdirectory(bench)
endif()
