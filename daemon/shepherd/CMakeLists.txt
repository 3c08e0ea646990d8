rankd_program(rankd-shepherd
  SOURCES daemon_link.cc host_check.cc job.cc last_words.cc main.cc orphans.cc preparation.cc
          rank_starter.cc scratch_folder.cc starvation_watch.cc
  DEPENDS rankd::inspect rankd::pmix_server)
