rankd_program(rankd-shepherd
  SOURCES daemon_link.cc input.cc job.cc main.cc output.cc output_sinks.cc ports.cc rank_setup.cc
          ranks.cc spawner.cc sweep.cc
  DEPENDS rankd::pmi rankd::pmix_server rankd::supervise)
