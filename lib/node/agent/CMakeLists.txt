rankd_library(agent SOURCES clock_offset.cc node_agent.cc DEPENDS rankd::job)
