rankd_library(config SOURCES config.cc DEPENDS rankd::os tomlplusplus::tomlplusplus)
