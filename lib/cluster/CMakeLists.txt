rankd_library(cluster SOURCES cluster_client.cc cluster_socket.cc
              DEPENDS rankd::frame rankd::os rankd::wire)
