rankd_library(rankctl SOURCES commands.cc daemon_process.cc job_follower.cc listings.cc
                              personal_cluster.cc
              DEPENDS rankd::certs rankd::cluster rankd::job rankd::report rankd::topology)
rankd_program(rankctl SOURCES main.cc DEPENDS rankd::rankctl CLI11::CLI11)
install(FILES rankctl.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME rankctl)
