# Finds the libraries, and names at once all that are missing, with the Debian packages that have them.

if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8
    OR CMAKE_CXX_BYTE_ORDER STREQUAL BIG_ENDIAN)
  message(FATAL_ERROR "Stagewise needs Linux on a little-endian 64-bit processor, such as x86-64 or "
    "aarch64. This is ${CMAKE_SYSTEM_NAME} on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "Stagewise needs GCC 12 or later, and this is ${CMAKE_CXX_COMPILER_VERSION}.")
endif()

set(missing_names)
set(missing_packages)

macro(stagewise_require package name is_found)
  if(NOT ${is_found})
    list(APPEND missing_names "${name}")
    list(APPEND missing_packages ${package})
  endif()
endmacro()

macro(stagewise_find package name)
  find_package(${name} ${ARGN} QUIET)
  string(REGEX MATCH "^[0-9.]+" least_version "${ARGN}")
  string(JOIN " " wanted ${name} ${least_version})
  stagewise_require(${package} "${wanted}" ${name}_FOUND)
endmacro()

macro(stagewise_find_module package name)
  if(PkgConfig_FOUND)
    pkg_search_module(${name} QUIET IMPORTED_TARGET lib${name} ${name})
  endif()
  stagewise_require(${package} ${name} ${name}_FOUND)
endmacro()

find_package(Threads REQUIRED)
stagewise_find(libboost-graph-dev Boost CONFIG)
stagewise_find(libcereal-dev cereal)
stagewise_find(libcli11-dev CLI11)
stagewise_find(libfmt-dev fmt)
stagewise_find(libgif-dev GIF 5)
stagewise_find(libhwy-dev hwy)
stagewise_find(libjpeg-dev JPEG)
stagewise_find(nlohmann-json3-dev nlohmann_json)
stagewise_find(libssl-dev OpenSSL 3)
stagewise_find(libpng-dev PNG)
stagewise_find(libprotobuf-dev Protobuf)
stagewise_require(protobuf-compiler protoc Protobuf_PROTOC_EXECUTABLE)
stagewise_find(libonnx-dev ONNX)
stagewise_find(libsimdjson-dev simdjson)
stagewise_find(libspdlog-dev spdlog)
stagewise_find(libtbb-dev TBB)
stagewise_find(libtiff-dev TIFF 4.5)
stagewise_find(libyaml-cpp-dev yaml-cpp)
stagewise_find(zlib1g-dev ZLIB)
if(SKBUILD)
  stagewise_find(python3-dev Python 3.11 COMPONENTS Interpreter Development.Module)
endif()

# libzip's own CMake package also demands its command-line tools.
stagewise_find(pkg-config PkgConfig)
stagewise_find_module(libexif-dev exif)
stagewise_find_module(libnghttp2-dev nghttp2)
stagewise_find_module(libpcre2-dev pcre2-8)
stagewise_find_module(prometheus-cpp-dev prometheus-cpp-core)
stagewise_find_module(libre2-dev re2)
stagewise_find_module(libsamplerate0-dev samplerate)
stagewise_find_module(libsndfile1-dev sndfile)
stagewise_find_module(libutf8proc-dev utf8proc)
stagewise_find_module(libwebp-dev webpdemux)
stagewise_find_module(libwebp-dev webp)
stagewise_find_module(libxxhash-dev xxhash)
stagewise_find_module(libzip-dev zip)
if(TARGET PkgConfig::re2)
  # Some releases ask for C++11 there.
  set_property(TARGET PkgConfig::re2 PROPERTY INTERFACE_COMPILE_OPTIONS "")
endif()

find_path(STB_INCLUDE_DIR stb/stb_image.h)
stagewise_require(libstb-dev stb STB_INCLUDE_DIR)

# CAF 0.17 ships neither a CMake package nor a pkg-config file.
find_path(CAF_INCLUDE_DIR caf/all.hpp)
if(CAF_INCLUDE_DIR)
  file(STRINGS ${CAF_INCLUDE_DIR}/caf/config.hpp is_caf_17 REGEX "^#define CAF_VERSION 17[0-9][0-9]$")
endif()
# Its later releases have another interface.
stagewise_require(libcaf-dev "CAF 0.17" is_caf_17)
foreach(part core io openssl)
  find_library(CAF_${part}_LIBRARY caf_${part})
  stagewise_require(libcaf-dev "CAF 0.17" CAF_${part}_LIBRARY)
  add_library(CAF::${part} UNKNOWN IMPORTED)
  set_target_properties(CAF::${part} PROPERTIES
    IMPORTED_LOCATION ${CAF_${part}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${CAF_INCLUDE_DIR})
endforeach()

if(STAGEWISE_TESTS)
  stagewise_find(doctest-dev doctest)
  stagewise_find(librapidcheck-dev rapidcheck)
  find_path(ONNX_TEST_DATA node/test_abs/model.onnx
    PATHS /usr/share/libonnx-testdata/data NO_CMAKE_FIND_ROOT_PATH)
  stagewise_require(libonnx-testdata "ONNX's test data (-DONNX_TEST_DATA=FOLDER)" ONNX_TEST_DATA)
  find_path(FASHION_MNIST t10k-images-idx3-ubyte.gz
    PATHS /usr/share/datasets/fashion-mnist NO_CMAKE_FIND_ROOT_PATH)
  stagewise_require(dataset-fashion-mnist "Fashion-MNIST (-DFASHION_MNIST=FOLDER)" FASHION_MNIST)
  set(without_tests "\n-DSTAGEWISE_TESTS=OFF does without doctest, rapidcheck and the data.")
endif()

if(missing_packages)
  list(REMOVE_DUPLICATES missing_names)
  list(REMOVE_DUPLICATES missing_packages)
  list(JOIN missing_names ", " missing_names)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "This machine lacks ${missing_names}. On Debian, run:\n"
    "  sudo apt-get install ${missing_packages}${without_tests}")
endif()

# Later releases of these two name their targets in a namespace.
if(TARGET ONNX::onnx_proto)
  add_library(onnx_proto ALIAS ONNX::onnx_proto)
endif()
if(NOT TARGET yaml-cpp)
  add_library(yaml-cpp ALIAS yaml-cpp::yaml-cpp)
endif()

if(SKBUILD)
  find_package(nanobind CONFIG REQUIRED)
endif()
