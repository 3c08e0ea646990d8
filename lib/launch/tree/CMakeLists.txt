rankd_library(tree
  SOURCES host_starter.cc introduction.cc invitation.cc lifeline.cc loss_watch.cc start_tree.cc
          starter_processes.cc
  DEPENDS rankd::launch_wire rankd::psk rankd::starter OpenSSL::Crypto)
