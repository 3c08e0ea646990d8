rankd_program(rankd-shepherd SOURCES daemon_link.cc job.cc main.cc preparation.cc
              DEPENDS rankd::inspect rankd::pmix_server)
