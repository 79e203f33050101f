# Checks that the folders are layers, and that each heavy library stays in its own. CMake's targets
# cannot do this, since they cannot hide headers.

# A folder may include only those before it.
set(graph base tensor ir ops contrib backend plan passes onnx partition hosts)
set(actors threads request protocol admission runtime wire net cluster worker)
set(libpipeline
  core io text/tokenizer text/jinja text checkpoint builtin backends backends/fusion backends/function backends/plain
  backends/cpu/simd backends/cpu/schedule backends/cpu/steps backends/cpu/kernels backends/cpu
  backends/cuda/device backends/cuda/schedule backends/cuda/kernels backends/cuda
  backends/ort backends/custom compile compose pipeline_file report remote api generate embed planning
  serve/base serve/transport serve/models serve/kserve serve/openai serve/monitor serve
  cli/flags cli/terminal cli/inputs cli/results cli python/native python/stand_in)
foreach(top graph actors libpipeline)
  list(TRANSFORM ${top} PREPEND ${top}/)
  list(APPEND layers ${top}/include/stagewise ${${top}})
endforeach()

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

set(layered ${sources})
list(FILTER layered EXCLUDE REGEX "^examples/")
foreach(source IN LISTS layered)
  get_filename_component(folder ${source} DIRECTORY)
  list(FIND layers ${folder} own)
  if(own EQUAL -1)
    message(SEND_ERROR "${folder} has no place in the order of the layers")
  endif()
  file(STRINGS ${ROOT}/${source} lines REGEX "^ *# *include *\".*/")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE ".*\"(.*)/[^/]*\".*" "\\1" other "${line}")
    list(FIND layers ${other} place)
    if(place GREATER own )
      message(SEND_ERROR "${source} must not include from ${other}, which is a later layer")
    endif()
  endforeach()
endforeach()

set(top_headers "backend|builder|generation|library|module|pipeline|plan_info|report|stagewise|streams")

forbid("^graph/" "stagewise/(request|${top_headers})" ${none})
forbid("^actors/" "stagewise/(${top_headers})" ${none})
forbid("^libpipeline/backends/" "actors/|libpipeline/(core|io|builtin)/" ${none})
forbid("^examples/" "graph/|actors/|libpipeline/" ${none})
forbid("/include/stagewise/" "graph/|actors/|libpipeline/|[a-z/_]+[.]h[>\"]" ${none})
forbid("." "[.][.]/|tests/" ${none})

forbid("." "caf/" "^actors/(runtime/actor|net/.*)[.]cpp$")
forbid("." "cereal/" "^actors/wire/archive[.]hpp$")
forbid("." "boost/" "^(graph/(base|plan|partition)/.*|actors/threads/timer)[.]cpp$|^libpipeline/serve/transport/(connection|http|server)[.]")
forbid("." "onnx/|google/" "^graph/onnx/(.*[.]cpp|functions[.]hpp)$|^libpipeline/serve/(kserve|models)/")
forbid("." "tbb/" "^(actors|libpipeline/backends/cpu)/.*[.]cpp$")
forbid("." "re2/" "^graph/ops/tokenizer[.]cpp$")
forbid("." "pcre2" "^libpipeline/text/tokenizer/.*[.]cpp$")
forbid("." "openssl/" "^(actors/net/(keys|tls_errors)|libpipeline/(serve/.*|text/tokenizer/precompiled))[.]cpp$")
forbid("." "nghttp2/" "^libpipeline/serve/transport/grpc")
forbid("." "prometheus/" "^libpipeline/serve/monitor/")
forbid("." "simdjson|spdlog/" "^libpipeline/serve/base/.*[.]cpp$")
forbid("." "gif_lib|samplerate|sndfile|stb/|tiffio|webp/" "^libpipeline/io/.*[.]cpp$")
forbid("." "yaml-cpp/" "^libpipeline/pipeline_file/yaml[.]cpp$")
forbid("." "hwy/" "^libpipeline/backends/cpu/simd/(.*[.]cpp|.*-inl[.]hpp)$")
forbid("." "onnxruntime" "^libpipeline/backends/ort/")
forbid("." "cuda_|cudnn|cublas" "^libpipeline/backends/cuda/")
