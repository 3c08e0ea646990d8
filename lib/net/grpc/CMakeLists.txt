rankd_library(grpc
  SOURCES completion_queues.cc connection_failure.cc health_service.cc library_tuning.cc
          revoked_peers.cc rpc.cc server_credentials.cc
  DEPENDS rankd::psk rankd::certs rankd::health rankd::loop)
target_link_libraries(rankd_grpc PRIVATE gRPC::grpc++ OpenSSL::SSL)
