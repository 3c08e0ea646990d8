rankd_library(pmix_server
  SOURCES pmix_collectives.cc pmix_fence_replies.cc pmix_greeting.cc pmix_host.cc pmix_job.cc
          pmix_library.cc pmix_queries.cc pmix_requests.cc pmix_server.cc pmix_shared_rank.cc
          pmix_sockets.cc pmix_spawn.cc pmix_tool_server.cc pmix_remote_ranks.cc
          pmix_variables.cc
  DEPENDS rankd::wireup rankd::loop rankd::topology rankd::pmix ${CMAKE_DL_LIBS})
# OpenPMIx must find the definitions in pmix_sockets.cc ahead of the C library's.
target_link_options(rankd_pmix_server INTERFACE
                    LINKER:--export-dynamic-symbol=accept,--export-dynamic-symbol=recv
                    LINKER:--export-dynamic-symbol=writev)
