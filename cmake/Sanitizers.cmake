# STAGEWISE_SANITIZE is empty, address or thread. The presets asan, fuzz and tsan set it, with Clang.

if(NOT STAGEWISE_SANITIZE)
  # A sanitizer's runtime is linked only into programs.
  set(STAGEWISE_NO_UNDEFINED LINKER:--no-undefined)
  return()
endif()

if(STAGEWISE_SANITIZE STREQUAL address)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  if(STAGEWISE_FUZZ)
    list(APPEND sanitizers -fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth,indirect-calls)
  endif()
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
else()
  set(sanitizers -fsanitize=${STAGEWISE_SANITIZE})
endif()
add_compile_options(${sanitizers} -fno-omit-frame-pointer)
add_link_options(${sanitizers})
add_compile_definitions(STAGEWISE_SANITIZED)
