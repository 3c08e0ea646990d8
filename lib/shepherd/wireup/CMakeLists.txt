rankd_library(wireup SOURCES engine.cc key_value_store.cc rank_phases.cc served_fetches.cc
                             spawn_request.cc
              DEPENDS rankd::channel rankd::command)
