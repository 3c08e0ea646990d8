rankd_program(rankctl SOURCES commands.cc listings.cc main.cc
              DEPENDS rankd::personal rankd::report CLI11::CLI11)
install(FILES rankctl.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME rankctl)
