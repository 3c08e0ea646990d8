# The program rankrun, which only wires libraries together. main.cc parses the command line into an
# Invocation. launch.cc then chooses the mode (run_mode.h), reads what the run needs from this host
# (preparation.h), and opens a cluster (run_cluster.h). With that it does a dry run, detaches a job,
# or runs a session of lib/session/run.
rankd_program(rankrun
  SOURCES detach.cc dry_run.cc early_exit.cc launch.cc main.cc preparation.cc run_cluster.cc
          run_mode.cc singleton.cc sweep_dry_run.cc
  DEPENDS rankd::command_line rankd::sessions rankd::standalone)
# Debuggers must find the MPIR symbols in a stripped program too.
target_link_options(rankrun PRIVATE LINKER:--export-dynamic-symbol=MPIR_*)
include(manual.cmake)
include(drop_in.cmake)
