rankd_library(frame SOURCES frame.cc DEPENDS rankd::base)
rankd_library(loop SOURCES loop.cc connection.cc DEPENDS rankd::frame rankd::os PkgConfig::libuv)
