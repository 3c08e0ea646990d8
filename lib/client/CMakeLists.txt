rankd_library(cluster_client
  SOURCES cluster_client.cc cluster_socket.cc job_follower.cc job_link.cc local_runs.cc
          own_daemons.cc slurm_signals.cc
  DEPENDS rankd::channel rankd::formats rankd::job rankd::loop rankd::placement)
