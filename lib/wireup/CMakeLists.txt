rankd_library(wireup SOURCES engine.cc key_value_store.cc rank_phases.cc served_fetches.cc
                             spawn_hosts.cc
              DEPENDS rankd::channel rankd::command)
