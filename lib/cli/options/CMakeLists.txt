# Reads rankrun's command line, and the variables and files that go with it. parse_command_line() is
# the way in. It cuts the words into one Segment for each program, by the rows of the option table
# (option.h, option_rows.h). Each option's handler then fills in an Invocation, which holds the
# JobSpec and what rankrun itself is to do. Placement options make sense only together, so they are
# collected first and read last (placement_options.h). A LauncherProfile from profiles/ supplies the
# defaults, spellings and variables of the launcher that rankrun imitates. The same table gives
# --help, the manual page and completion (help.h).
rankd_library(command_line
  SOURCES command_line.cc ending_options.cc environment_options.cc foreign_options.cc
          foreign_variables.cc general_options.cc grant.cc help.cc launcher_profile.cc
          layout_options.cc option_table.cc parameter_files.cc
          placement_options.cc placement_settings.cc
          presets.cc profiles/intel.cc
          profiles/mpich.cc profiles/open_mpi.cc profiles/pals.cc profiles/rankrun.cc
          program_list.cc program_options.cc starter_options.cc stream_options.cc
          size_patterns.cc suggestions.cc sweep_options.cc
  DEPENDS rankd::cluster_client rankd::formats rankd::report rankd::sweep)
