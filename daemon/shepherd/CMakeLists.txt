rankd_program(rankd-shepherd SOURCES daemon_link.cc job.cc main.cc
              DEPENDS rankd::pmix_server rankd::ranks)
