rankd_program(rankd-proxy
  SOURCES host_starts.cc invitation.cc lead.cc loss_watch.cc main.cc member.cc proxy_node.cc
          starter_processes.cc
  DEPENDS rankd::embedded rankd::routing rankd::starter)
