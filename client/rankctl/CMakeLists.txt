rankd_library(rankctl SOURCES commands.cc daemon_process.cc home_host.cc host_survey.cc
                              job_cluster.cc job_follower.cc listings.cc personal_cluster.cc
                              signal_relay.cc slurm_step.cc starter.cc tether.cc tethered_nodes.cc
              DEPENDS rankd::certs rankd::cluster rankd::command_line rankd::job rankd::report
                      rankd::supervise rankd::topology)
rankd_program(rankctl SOURCES main.cc DEPENDS rankd::rankctl CLI11::CLI11)
install(FILES rankctl.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME rankctl)
