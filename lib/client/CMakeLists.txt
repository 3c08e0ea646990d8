rankd_library(cluster_client
  SOURCES cluster_client.cc cluster_socket.cc job_follower.cc local_runs.cc own_daemons.cc
          slurm_signals.cc
  DEPENDS rankd::formats rankd::job rankd::loop rankd::placement)
