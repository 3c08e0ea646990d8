find_package(SQLite3 REQUIRED GLOBAL)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-pull)
find_path(GRPC_PROTO_DIR grpc/reflection/v1/reflection.proto REQUIRED
          PATHS ${CMAKE_PREFIX_PATH} ${CMAKE_SYSTEM_PREFIX_PATH} PATH_SUFFIXES share/grpc-proto)

# gRPC's own services. They are objects because only reflection's answers refer to health's.
add_library(grpc_services OBJECT)
foreach(stem grpc/health/v1/health grpc/reflection/v1/reflection)
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc --proto_path=${GRPC_PROTO_DIR} --cpp_out=. ${stem}.proto
    DEPENDS ${GRPC_PROTO_DIR}/${stem}.proto)
  target_sources(grpc_services PRIVATE ${stem}.pb.cc)
endforeach()
target_include_directories(grpc_services SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(grpc_services PRIVATE -w)

rankd_library(store SOURCES database.cc store.cc DEPENDS rankd::control rankd::os SQLite::SQLite3)
rankd_program(rankctld GRPC
  SOURCES api_checks.cc api_service.cc committer.cc controller_daemon.cc main.cc metrics.cc
          reflection_service.cc
  DEPENDS rankd::daemon_main rankd::rpc rankd::store grpc_services PkgConfig::prometheus)
# Generated files reuse the names of their static tables.
set_target_properties(grpc_services PROPERTIES UNITY_BUILD OFF)
