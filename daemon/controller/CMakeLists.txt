find_package(SQLite3 REQUIRED GLOBAL)

rankd_library(store SOURCES database.cc store.cc DEPENDS rankd::control rankd::os SQLite::SQLite3)
rankd_program(rankctld GRPC
  SOURCES api_service.cc committer.cc controller_daemon.cc main.cc
  DEPENDS rankd::daemon_main rankd::rpc rankd::store)
