# Runs a job or a sweep.
rankd_library(sessions
  SOURCES display.cc file_carrier.cc job_ending.cc job_session.cc output_files.cc run_server.cc
          sweep_display.cc sweep_plan.cc sweep_session.cc
  DEPENDS rankd::attempt rankd::debuggers rankd::sweep)
