rankd_library(hooks SOURCES hook_process.cc hook_rights.cc site_hooks.cc
              DEPENDS rankd::config rankd::records_wire rankd::supervise)
