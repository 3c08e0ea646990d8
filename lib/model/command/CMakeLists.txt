rankd_library(command SOURCES expansion.cc inheritance.cc rank_command.cc slurm_variables.cc
                              transport_key.cc
              DEPENDS rankd::api rankd::formats rankd::sets)
