# Finds the libraries, and says at once which Debian packages would supply all that are missing.

set(missing_packages)

macro(stagewise_require package is_found)
  if(NOT ${is_found})
    list(APPEND missing_packages ${package})
  endif()
endmacro()

macro(stagewise_find package name)
  find_package(${name} ${ARGN} QUIET)
  stagewise_require(${package} ${name}_FOUND)
endmacro()

macro(stagewise_find_module package name)
  if(PkgConfig_FOUND)
pkg_search_module(${name} QUIET IMPORTED_TARGET lib${name} ${name})
  endif()
  stagewise_require(${package} ${name}_FOUND)
endmacro()

find_package(Threads REQUIRED)
stagewise_find(libboost-graph-dev Boost)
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
stagewise_require(protobuf-compiler Protobuf_PROTOC_EXECUTABLE)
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
stagewise_require(libstb-dev STB_INCLUDE_DIR)

# CAF 0.17 ships neither a CMake package nor a pkg-config file.
find_path(CAF_INCLUDE_DIR caf/all.hpp)
foreach(part core io openssl)
  find_library(CAF_${part}_LIBRARY caf_${part})
  stagewise_require(libcaf-dev CAF_${part}_LIBRARY)
  add_library(CAF::${part} UNKNOWN IMPORTED)
  set_target_properties(CAF::${part} PROPERTIES
    IMPORTED_LOCATION ${CAF_${part}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${CAF_INCLUDE_DIR})
endforeach()

if(missing_packages)
  list(REMOVE_DUPLICATES missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Stagewise needs libraries that this machine lacks. On Debian, run:\n"
    "  sudo apt-get install ${missing_packages}")
endif()

if(SKBUILD)
  find_package(nanobind CONFIG REQUIRED)
endif()
