file(GLOB kinds CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} kinds/*.cc)
rankd_library(starter SOURCES signal_relay.cc slurm_step.cc starter.cc ${kinds}
              DEPENDS rankd::cluster rankd::formats rankd::report)
list(TRANSFORM kinds REPLACE "kinds/(.*)\\.cc" "\\1")
list(JOIN kinds , names)
target_compile_definitions(rankd_starter PUBLIC RANKD_STARTER_KINDS=${names})
