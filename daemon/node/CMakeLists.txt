rankd_program(rankd GRPC
  SOURCES gpu_watch.cc local_server.cc main.cc node_daemon.cc peer_links.cc spool.cc
  DEPENDS rankd::daemon_main rankd::rpc rankd::supervise rankd::topology)
