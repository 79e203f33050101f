add_subdirectory(backends/cpu)

stagewise_part(stagewise_io io
  USES JPEG::JPEG PNG::PNG PkgConfig::exif PkgConfig::zip)
stagewise_vectorise(io/resize.cpp)
stagewise_part(stagewise_api . backends/function backends/plain builtin compose pipeline_file
  USES yaml-cpp ${CMAKE_DL_LIBS})

# It is shared so that a program and the function libraries that it loads have one runtime.
add_library(stagewise SHARED)
add_library(stagewise::stagewise ALIAS stagewise)
target_link_libraries(stagewise PRIVATE
  stagewise_api stagewise_io stagewise_cpu stagewise_actors stagewise_graph)
target_compile_features(stagewise PUBLIC cxx_std_20)
target_include_directories(stagewise INTERFACE "$<BUILD_INTERFACE:${STAGEWISE_PUBLIC_FOLDERS}>")
target_link_options(stagewise PRIVATE
  LINKER:--no-undefined LINKER:-Bsymbolic-functions
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(stagewise PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

stagewise_program(stagewise_cli cli)
add_executable(stagewise::cli ALIAS stagewise_cli)
set_target_properties(stagewise_cli PROPERTIES OUTPUT_NAME stagewise EXPORT_NAME cli)
target_compile_definitions(stagewise_cli PRIVATE STAGEWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(stagewise_cli PRIVATE
  stagewise CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
