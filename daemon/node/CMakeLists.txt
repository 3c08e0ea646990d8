rankd_program(rankd GRPC SOURCES main.cc node_daemon.cc
              DEPENDS rankd::cluster rankd::routing rankd::service)
