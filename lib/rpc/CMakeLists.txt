find_package(gRPC CONFIG REQUIRED GLOBAL)

rankd_library(rpc SOURCES health_service.cc rpc.cc DEPENDS rankd::certs rankd::loop)
target_link_libraries(rankd_rpc PRIVATE gRPC::grpc++ OpenSSL::SSL)
