rankd_library(pmi SOURCES leftover_memory.cc pmi1_session.cc pmi_server.cc
              DEPENDS rankd::wireup rankd::loop)
