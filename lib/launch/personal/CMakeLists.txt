rankd_library(personal
  SOURCES daemon_process.cc home_host.cc keeper.cc notify_socket.cc personal_cluster.cc tether.cc
          tethered_daemon.cc tethered_jobs.cc tethered_nodes.cc
  DEPENDS rankd::certs rankd::cluster_client rankd::supervise rankd::tree)
