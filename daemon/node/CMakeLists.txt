rankd_program(rankd GRPC SOURCES controller_choice.cc job_confinement.cc main.cc node_daemon.cc
                                 node_memory.cc
              DEPENDS rankd::cluster_client rankd::hooks rankd::node_host rankd::placement
                      rankd::daemon)
target_compile_definitions(rankd PRIVATE RANKD_HAS_PAM=${RANKD_HAS_PAM})
