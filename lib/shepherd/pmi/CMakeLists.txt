rankd_library(pmi
  SOURCES leftover_memory.cc pmi1_session.cc pmi2_session.cc pmi_job.cc pmi_server.cc pmi_stream.cc
  DEPENDS rankd::wireup rankd::loop)
