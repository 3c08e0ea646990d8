rankd_library(os SOURCES fd.cc files.cc environment.cc process.cc signals.cc unix_socket.cc clock.cc spawn.cc users.cc
              DEPENDS rankd::sets)
