rankd_library(node SOURCES clock_offset.cc node_agent.cc DEPENDS rankd::job)
