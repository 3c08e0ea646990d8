# What rankrun reads and shows before a job starts. A library, so that tests and fuzzers link it.
rankd_library(command_line
  SOURCES command_line.cc dry_run.cc environment_options.cc help.cc option_table.cc
          placement_options.cc placement_settings.cc program_list.cc
  DEPENDS rankd::formats rankd::report)

rankd_program(rankrun
  SOURCES display.cc embedded_cluster.cc job_link.cc job_session.cc job_streams.cc launch.cc main.cc
          own_daemons.cc
  DEPENDS rankd::channel rankd::cluster rankd::command_line rankd::control rankd::supervise)
include(manual.cmake)
