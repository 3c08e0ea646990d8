rankd_library(ranks
  SOURCES input.cc output.cc output_sinks.cc ports.cc rank_setup.cc ranks.cc spawner.cc sweep.cc
  DEPENDS rankd::cluster rankd::pmi rankd::supervise)
