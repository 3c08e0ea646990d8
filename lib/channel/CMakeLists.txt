rankd_library(channel SOURCES channel.cc exchange.cc DEPENDS rankd::job rankd::frame)
