rankd_library(ranks
  SOURCES input.cc leftovers.cc output.cc output_sinks.cc ports.cc preload_folder.cc
          preload_receiver.cc rank_setup.cc
          ranks.cc spawner.cc step_daemon.cc framework_variables.cc widening.cc
  DEPENDS rankd::cluster_client rankd::pmi rankd::supervise rankd::transfer)
