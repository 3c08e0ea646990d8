find_package(tomlplusplus REQUIRED)
find_package(spdlog REQUIRED GLOBAL)
find_package(CLI11 REQUIRED GLOBAL)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)

rankd_library(config SOURCES config.cc DEPENDS rankd::os tomlplusplus::tomlplusplus)
rankd_library(daemon_start SOURCES daemon_start.cc
              DEPENDS rankd::config spdlog::spdlog CLI11::CLI11 PkgConfig::systemd)
