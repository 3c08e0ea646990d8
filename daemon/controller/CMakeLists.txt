rankd_program(rankctld GRPC
  SOURCES api_checks.cc api_service.cc backups.cc controller_daemon.cc controller_server.cc
          event_feed.cc leadership.cc main.cc output_feed.cc site_limits.cc starter_watch.cc
          issued_ids_keeper.cc revocation_keeper.cc standby_duties.cc store_access.cc
  DEPENDS rankd::cluster_client rankd::daemon rankd::deployment rankd::store)
target_compile_definitions(rankctld PRIVATE RANKD_HAS_METRICS=${RANKD_HAS_METRICS}
                           RANKD_HAS_REFLECTION=${RANKD_HAS_REFLECTION})

if(RANKD_HAS_METRICS)
  target_sources(rankctld PRIVATE metrics.cc)
  target_link_libraries(rankctld PRIVATE PkgConfig::prometheus)
endif()

if(RANKD_HAS_REFLECTION)
  set(stem grpc/reflection/v1/reflection)
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc --proto_path=${GRPC_PROTO_DIR} --cpp_out=. ${stem}.proto
    DEPENDS ${GRPC_PROTO_DIR}/${stem}.proto)
  add_library(grpc_services OBJECT ${stem}.pb.cc)
  target_include_directories(grpc_services SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(grpc_services PRIVATE protobuf::libprotobuf)
  target_compile_options(grpc_services PRIVATE -w)
  set_target_properties(grpc_services PROPERTIES UNITY_BUILD OFF)
  target_sources(rankctld PRIVATE reflection_service.cc)
  target_link_libraries(rankctld PRIVATE grpc_services)
endif()
