rankd_program(rankctl
  SOURCES certificate_commands.cc cluster_commands.cc exec_command.cc job_commands.cc job_filter.cc
          job_finder.cc listings.cc main.cc record_commands.cc sample_commands.cc
          sweep_ranks.cc sweep_sample.cc sweep_stacks.cc usage_sums.cc usage_view.cc
  DEPENDS rankd::personal rankd::report CLI11::CLI11)
install(FILES rankctl.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME rankctl)
