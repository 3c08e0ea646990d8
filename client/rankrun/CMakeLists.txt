# What rankrun reads and shows before a job starts. A library, so that tests and fuzzers link it.
rankd_library(command_line
  SOURCES command_line.cc dry_run.cc ending_options.cc environment_options.cc foreign_options.cc
          general_options.cc grant.cc habits.cc help.cc layout_options.cc option_table.cc
          parameter_files.cc placement_options.cc placement_settings.cc program_list.cc
          program_options.cc stand_in.cc starter_options.cc stream_options.cc sweep_options.cc
          sweep_plan.cc
  DEPENDS rankd::cluster_client rankd::formats rankd::report rankd::sweep)

rankd_program(rankrun
  SOURCES attached_job.cc debuggers.cc display.cc file_carrier.cc input_copy.cc
          job_attempt.cc job_ending.cc job_notices.cc job_session.cc job_streams.cc
          launch.cc launcher_signals.cc main.cc mpir_symbols.cc output_files.cc preload_files.cc
          preload_sender.cc process_table.cc result_folder.cc result_receiver.cc run_mode.cc
          run_server.cc standard_input.cc sweep_display.cc sweep_session.cc tool_connections.cc
          tool_rendezvous.cc
  DEPENDS rankd::channel rankd::cluster_client rankd::command_line rankd::standalone rankd::supervise)
# Debuggers want the types of the MPIR symbols, and must find the symbols in a stripped program too.
set_source_files_properties(mpir_symbols.cc PROPERTIES COMPILE_OPTIONS -g)
target_link_options(rankrun PRIVATE LINKER:--export-dynamic-symbol=MPIR_*)
include(manual.cmake)
include(drop_in.cmake)
