rankd_library(rpc SOURCES health_service.cc library_tuning.cc rpc.cc
              DEPENDS rankd::certs rankd::loop)
target_link_libraries(rankd_rpc PRIVATE gRPC::grpc++ OpenSSL::SSL)
