rankd_library(daemon_start SOURCES daemon_notify.cc daemon_start.cc
              DEPENDS rankd::certs spdlog::spdlog CLI11::CLI11)
target_compile_definitions(rankd_daemon_start PRIVATE RANKD_HAS_JOURNAL=${RANKD_HAS_JOURNAL})
if(RANKD_HAS_JOURNAL)
  target_link_libraries(rankd_daemon_start PRIVATE PkgConfig::systemd)
endif()
rankd_library(daemon_main SOURCES daemon_certificates.cc daemon_log.cc daemon_main.cc
              DEPENDS rankd::daemon_start rankd::rpc)

add_subdirectory(controller)
add_subdirectory(node)
add_subdirectory(shepherd)
