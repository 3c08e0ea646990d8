find_package(tomlplusplus REQUIRED)
find_package(spdlog REQUIRED GLOBAL)
find_package(CLI11 REQUIRED GLOBAL)

rankd_library(config SOURCES config.cc DEPENDS rankd::os tomlplusplus::tomlplusplus)
