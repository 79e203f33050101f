# STAGEWISE_SANITIZE is empty, address or thread. The presets asan and tsan set it, with Clang.

if(NOT STAGEWISE_SANITIZE)
  # A sanitizer's runtime is linked only into programs.
  set(STAGEWISE_NO_UNDEFINED LINKER:--no-undefined)
  return()
endif()

if(STAGEWISE_SANITIZE STREQUAL address)
  # With libFuzzer's counters, so that one build serves the tests and the fuzzers.
  set(sanitizers -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
    -fno-sanitize-coverage=stack-depth,indirect-calls)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
else()
  set(sanitizers -fsanitize=${STAGEWISE_SANITIZE})
endif()
add_compile_options(${sanitizers} -fno-omit-frame-pointer)
add_link_options(${sanitizers})
add_compile_definitions(STAGEWISE_SANITIZED)
