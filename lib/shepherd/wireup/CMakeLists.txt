rankd_library(wireup
  SOURCES container_variables.cc engine.cc key_value_store.cc rank_phases.cc served_fetches.cc
          spawn_request.cc wrappers.cc
  DEPENDS rankd::channel rankd::command rankd::os)
