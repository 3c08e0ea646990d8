# The client's side of a node's local socket, for rankrun and rankctl. A JobLink sends requests and
# packets over that socket on an event loop, and calls back with the replies. ClusterClient wraps
# one in blocking calls with a deadline. On top of those, paged_lists.h fetches whole lists,
# Topologies parses the nodes' hardware, and JobFollower follows one job's events and output through
# a daemon's restart. cluster_socket.h and local_runs.h find the socket to connect to.
rankd_library(cluster_client
  SOURCES cluster_client.cc cluster_socket.cc host_access.cc job_follower.cc job_link.cc
          local_runs.cc own_daemons.cc paged_lists.cc slurm_signals.cc
  DEPENDS rankd::channel rankd::formats rankd::job rankd::loop rankd::placement)
