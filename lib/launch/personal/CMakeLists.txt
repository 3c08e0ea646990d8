rankd_library(personal
  SOURCES daemon_process.cc home_host.cc personal_cluster.cc tether.cc tethered_nodes.cc
  DEPENDS rankd::certs rankd::cluster_client rankd::starter rankd::supervise)
