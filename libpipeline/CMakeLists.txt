add_subdirectory(backends/cpu)

stagewise_vectorise(io/resize.cpp)
stagewise_keep_apart(io/bmp.cpp)
stagewise_part(stagewise_io io
  USES GIF::GIF JPEG::JPEG PNG::PNG TIFF::TIFF PkgConfig::exif PkgConfig::samplerate
    PkgConfig::sndfile PkgConfig::webp PkgConfig::webpdemux PkgConfig::zip nlohmann_json::nlohmann_json)
target_include_directories(stagewise_io SYSTEM PRIVATE ${STB_INCLUDE_DIR})
stagewise_part(stagewise_api
  core builtin backends backends/custom backends/function backends/fusion backends/plain compile
  compose pipeline_file report remote api planning text text/jinja text/tokenizer checkpoint generate
  embed
  USES cereal::cereal nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::pcre2-8
    PkgConfig::utf8proc PkgConfig::xxhash yaml-cpp ${CMAKE_DL_LIBS})
target_compile_definitions(stagewise_api PRIVATE STAGEWISE_VERSION="${PROJECT_VERSION}")

# The report's page, with its style and its scripts put in, as a constant.
set(page ${CMAKE_CURRENT_SOURCE_DIR}/report/page)
foreach(part page.html page.css common.js timeline.js graph.js kernels.js page.js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page}/${part})
  file(READ ${page}/${part} ${part})
endforeach()
string(CONFIGURE "${page.html}" whole_page @ONLY)
file(CONFIGURE OUTPUT generated/report_page.hpp @ONLY
  CONTENT "inline constexpr char report_page[] = R\"page(@whole_page@)page\";\n")
target_include_directories(stagewise_api SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# It is shared so that a program and the function libraries that it loads have one runtime.
add_library(stagewise SHARED)
add_library(stagewise::stagewise ALIAS stagewise)
target_link_libraries(stagewise PRIVATE
  stagewise_api stagewise_io stagewise_cpu stagewise_actors stagewise_graph)
target_compile_features(stagewise PUBLIC cxx_std_20)
target_include_directories(stagewise INTERFACE "$<BUILD_INTERFACE:${STAGEWISE_PUBLIC_FOLDERS}>")
# It is never unloaded, since the runtime's threads last as long as the process.
target_link_options(stagewise PRIVATE
  ${STAGEWISE_NO_UNDEFINED} LINKER:-Bsymbolic-functions LINKER:-z,nodelete
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(stagewise PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

add_subdirectory(serve)

# The program's objects, which the Python package also links as a library.
add_library(stagewise_commands OBJECT)
stagewise_sources(stagewise_commands cli cli/flags cli/inputs cli/results cli/terminal)
target_compile_definitions(stagewise_commands PRIVATE STAGEWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(stagewise_commands PRIVATE
  stagewise stagewise_serve CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PkgConfig::xxhash)

add_executable(stagewise_cli)
add_executable(stagewise::cli ALIAS stagewise_cli)
set_target_properties(stagewise_cli PROPERTIES OUTPUT_NAME stagewise EXPORT_NAME cli)
target_link_libraries(stagewise_cli PRIVATE stagewise_commands)

if(STAGEWISE_CUDA)
  add_subdirectory(backends/cuda)
endif()
add_subdirectory(backends/ort)
if(SKBUILD)
  add_subdirectory(python)
endif()
