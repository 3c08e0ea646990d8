add_executable(cluster_load cluster_load.cc)
target_link_libraries(cluster_load PRIVATE rankd::config rankd::job rankd::agent rankd::grpc
                      rankd::topology protobuf::libprotobuf)
add_executable(queue_load queue_load.cc)
target_link_libraries(queue_load PRIVATE rankd::client)
set_target_properties(cluster_load queue_load PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
