# Runs a job.
rankd_program(rankrun
  SOURCES attached_job.cc debuggers.cc display.cc dry_run.cc file_carrier.cc input_copy.cc
          job_attempt.cc job_ending.cc job_notices.cc job_session.cc job_streams.cc launch.cc
          launcher_signals.cc main.cc mpir_symbols.cc output_files.cc preload_files.cc
          preload_sender.cc process_table.cc result_folder.cc result_receiver.cc run_mode.cc
          run_server.cc standard_input.cc sweep_display.cc sweep_plan.cc sweep_session.cc
          tool_connections.cc tool_rendezvous.cc
  DEPENDS rankd::command_line rankd::standalone)
# Debuggers want the types of the MPIR symbols.
set_source_files_properties(mpir_symbols.cc PROPERTIES COMPILE_OPTIONS -g)
# Debuggers must find the MPIR symbols in a stripped program too.
target_link_options(rankrun PRIVATE LINKER:--export-dynamic-symbol=MPIR_*)
include(manual.cmake)
include(drop_in.cmake)
