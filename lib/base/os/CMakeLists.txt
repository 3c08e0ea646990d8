rankd_library(os
  SOURCES cgroup.cc clock.cc device_filter.cc environment.cc exec_failure.cc fd.cc files.cc
          loopback.cc pidfd.cc process.cc run_folders.cc signals.cc spawn.cc surroundings.cc tcp.cc
          terminal.cc unix_socket.cc users.cc
  DEPENDS rankd::sets Threads::Threads)
