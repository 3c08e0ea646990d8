# Standalone mode: a controller and one node inside rankrun's own process, with no daemon and no
# store. link_to_this_host() starts both and returns a JobLink. Requests, replies and the ranks'
# output then pass over the event loop, where a cluster would use sockets.
rankd_library(standalone SOURCES embedded_cluster.cc
              DEPENDS rankd::cluster_client rankd::embedded rankd::supervise)
