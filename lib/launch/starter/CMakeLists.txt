file(GLOB kinds CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} kinds/*.cc)
rankd_library(starter
  SOURCES host_survey.cc interfaces.cc shared_command.cc signal_relay.cc slurm_cancel.cc
          slurm_step.cc start_report.cc starter.cc starter_variables.cc ${kinds}
  DEPENDS rankd::cluster_client rankd::command rankd::formats rankd::report)
list(TRANSFORM kinds REPLACE "kinds/(.*)\\.cc" "\\1")
list(JOIN kinds , names)
target_compile_definitions(rankd_starter PUBLIC RANKD_STARTER_KINDS=${names})
