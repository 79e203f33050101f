# The server, which is a part of the program and not of the library.

add_library(stagewise_kserve_messages OBJECT)
foreach(name models/model_config kserve/service)
  set(stem ${PROJECT_BINARY_DIR}/generated/libpipeline/serve/${name})
  add_custom_command(OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR}
      --cpp_out=${PROJECT_BINARY_DIR}/generated ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
    DEPENDS ${name}.proto)
  target_sources(stagewise_kserve_messages PRIVATE ${stem}.pb.cc)
endforeach()
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated)
target_include_directories(stagewise_kserve_messages SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(stagewise_kserve_messages PUBLIC protobuf::libprotobuf)

add_library(stagewise_serve STATIC)
stagewise_sources(stagewise_serve base transport models kserve openai monitor .)
target_compile_definitions(stagewise_serve PRIVATE STAGEWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(stagewise_serve
  PUBLIC stagewise fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE stagewise_kserve_messages OpenSSL::SSL PkgConfig::nghttp2 PkgConfig::prometheus-cpp-core
    simdjson::simdjson spdlog::spdlog ZLIB::ZLIB)
