rankd_program(rankd GRPC
  SOURCES fair_sender.cc gpu_watch.cc local_server.cc main.cc node_daemon.cc peer_link.cc
          peer_links.cc spool.cc spool_service.cc user_names.cc
  DEPENDS rankd::daemon_main rankd::rpc rankd::supervise rankd::topology)
