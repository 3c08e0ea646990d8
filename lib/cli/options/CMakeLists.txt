# Reads rankrun's command line.
rankd_library(command_line
  SOURCES command_line.cc ending_options.cc environment_options.cc foreign_options.cc
          general_options.cc grant.cc habits.cc help.cc layout_options.cc option_table.cc
          parameter_files.cc placement_options.cc placement_settings.cc program_list.cc
          program_options.cc stand_in.cc starter_options.cc stream_options.cc sweep_options.cc
  DEPENDS rankd::cluster_client rankd::formats rankd::report rankd::sweep)
