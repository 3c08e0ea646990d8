rankd_library(frame SOURCES envelope.cc frame.cc DEPENDS rankd::api rankd::core)
rankd_library(loop SOURCES connection.cc loop.cc worker.cc
              DEPENDS rankd::frame rankd::os PkgConfig::libuv Threads::Threads)
