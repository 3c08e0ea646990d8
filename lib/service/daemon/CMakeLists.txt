rankd_library(daemon
  SOURCES config_reload.cc daemon_certificates.cc daemon_log.cc daemon_main.cc daemon_notify.cc
          daemon_start.cc issued_ids_file.cc
  DEPENDS rankd::grpc rankd::wire spdlog::spdlog CLI11::CLI11)
target_compile_definitions(rankd_daemon PRIVATE RANKD_HAS_JOURNAL=${RANKD_HAS_JOURNAL})
if(RANKD_HAS_JOURNAL)
  target_link_libraries(rankd_daemon PRIVATE PkgConfig::systemd)
endif()
