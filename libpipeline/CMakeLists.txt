add_subdirectory(backends/cpu)

stagewise_library(stagewise . backends/function compose)
add_library(stagewise::stagewise ALIAS stagewise)
target_compile_features(stagewise PUBLIC cxx_std_20)
target_include_directories(stagewise PUBLIC include ${PROJECT_SOURCE_DIR}/graph/include)
target_link_libraries(stagewise PRIVATE stagewise_actors stagewise_cpu)

stagewise_library(stagewise_io io)
target_link_libraries(stagewise_io
  PUBLIC stagewise stagewise_graph
  PRIVATE JPEG::JPEG PNG::PNG PkgConfig::exif PkgConfig::stb PkgConfig::zip)

stagewise_program(stagewise_cli cli)
set_target_properties(stagewise_cli PROPERTIES OUTPUT_NAME stagewise)
target_compile_definitions(stagewise_cli PRIVATE STAGEWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(stagewise_cli PRIVATE stagewise_io CLI11::CLI11 nlohmann_json::nlohmann_json)
