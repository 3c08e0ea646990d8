rankd_library(standalone SOURCES embedded_cluster.cc
              DEPENDS rankd::cluster_client rankd::embedded rankd::node_host)
