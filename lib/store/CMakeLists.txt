rankd_library(store SOURCES committer.cc database.cc sqlite_store.cc
              DEPENDS rankd::control rankd::loop spdlog::spdlog SQLite3::SQLite3)
