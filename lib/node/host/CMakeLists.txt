rankd_library(node_host SOURCES node_description.cc node_host.cc
              DEPENDS rankd::deployment rankd::routing rankd::supervise)
