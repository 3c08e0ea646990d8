# Runs a job.
rankd_program(rankrun
  SOURCES dry_run.cc launch.cc main.cc run_mode.cc
  DEPENDS rankd::command_line rankd::sessions rankd::standalone)
# Debuggers must find the MPIR symbols in a stripped program too.
target_link_options(rankrun PRIVATE LINKER:--export-dynamic-symbol=MPIR_*)
include(manual.cmake)
include(drop_in.cmake)
