# Checks that includes run libpipeline -> actors -> graph and backends -> graph, and that each heavy
# library stays in its own folder. CMake's targets cannot do this, since they cannot hide headers.

# Fails for each include in a file matching `files` whose path matches `forbidden`, unless the file
# also matches `except`.
function(forbid files forbidden except)
  list(FILTER sources INCLUDE REGEX "${files}")
  if(NOT sources)
    message(SEND_ERROR "no source file matches ${files}")
  endif()
  list(FILTER sources EXCLUDE REGEX "${except}")
  foreach(source IN LISTS sources)
    file(STRINGS ${ROOT}/${source} lines REGEX "^ *# *include *[<\"](${forbidden})")
    if(lines)
      message(SEND_ERROR "${source} must not have ${lines}")
    endif()
  endforeach()
endfunction()

file(GLOB_RECURSE sources RELATIVE ${ROOT}
  ${ROOT}/graph/*pp ${ROOT}/actors/*pp ${ROOT}/libpipeline/*pp ${ROOT}/examples/*pp)
set(none "^$")
set(top_headers "backend|builder|library|module|pipeline|plan_info|report|stagewise|streams")

forbid("^graph/" "actors/|libpipeline/|stagewise/(request|${top_headers})" ${none})
forbid("^actors/" "libpipeline/|stagewise/(${top_headers})" ${none})
forbid("^libpipeline/backends/" "actors/|libpipeline/(io|cli|[a-z_]+[.]hpp)" ${none})
forbid("^examples/" "graph/|actors/|libpipeline/" ${none})
forbid("/include/stagewise/" "graph/|actors/|libpipeline/|[a-z/_]+[.]h[>\"]" ${none})
forbid("." "[.][.]/|tests/" ${none})

forbid("." "caf/" "^actors/(.*[.]cpp|messages[.]hpp)$")
forbid("." "boost/" "^graph/plan/.*[.]cpp$")
forbid("." "onnx/|google/" "^graph/onnx/(.*[.]cpp|functions[.]hpp)$")
forbid("." "tbb/" "^(actors|libpipeline/backends/cpu)/.*[.]cpp$")
forbid("." "openssl/" "^actors/cluster/keys[.]cpp$")
forbid("." "yaml-cpp/" "^libpipeline/pipeline_file/yaml[.]cpp$")
forbid("." "hwy/" "^libpipeline/backends/cpu/simd/(.*[.]cpp|.*-inl[.]hpp)$")
forbid("." "onnxruntime" "^libpipeline/backends/ort/")
forbid("." "cuda_|cudnn|cublas" "^libpipeline/backends/cuda/")
