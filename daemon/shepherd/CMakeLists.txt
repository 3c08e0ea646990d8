rankd_program(rankd-shepherd
  SOURCES daemon_link.cc input.cc job.cc main.cc output.cc output_sinks.cc pmi_server.cc
          pmix_collectives.cc pmix_host.cc pmix_job.cc pmix_library.cc pmix_requests.cc
          pmix_server.cc pmix_sockets.cc ports.cc rank_setup.cc ranks.cc spawner.cc sweep.cc
  DEPENDS rankd::channel rankd::command rankd::supervise rankd::topology rankd::pmix)
# OpenPMIx must find the definitions in pmix_sockets.cc ahead of the C library's.
target_link_options(rankd-shepherd PRIVATE
                    LINKER:--export-dynamic-symbol=accept,--export-dynamic-symbol=writev)
