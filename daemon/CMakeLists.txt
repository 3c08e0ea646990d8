pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)

rankd_library(daemon_start SOURCES daemon_start.cc
              DEPENDS rankd::certs spdlog::spdlog CLI11::CLI11 PkgConfig::systemd)
rankd_library(daemon_main SOURCES daemon_main.cc DEPENDS rankd::daemon_start rankd::loop)

add_subdirectory(controller)
add_subdirectory(node)
add_subdirectory(shepherd)
