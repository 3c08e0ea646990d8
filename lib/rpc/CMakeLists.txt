rankd_library(rpc
  SOURCES completion_queues.cc connection_failure.cc health_service.cc library_tuning.cc
          revoked_peers.cc rpc.cc server_credentials.cc
  DEPENDS rankd::calls rankd::certs rankd::health rankd::loop)
target_link_libraries(rankd_rpc PRIVATE gRPC::grpc++ OpenSSL::SSL)
