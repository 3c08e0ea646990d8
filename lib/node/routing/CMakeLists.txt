rankd_library(routing
  SOURCES fair_sender.cc local_server.cc peer_link.cc peer_links.cc spool.cc spool_quota.cc
          spool_service.cc user_names.cc
  DEPENDS rankd::calls rankd::supervise)
