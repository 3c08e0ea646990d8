# The units name the programs by their full path, which `cmake --install --prefix` may still change,
# so they are filled in at install time.
foreach(unit rankd.service rankctld.service)
  install(CODE "
    set(BINDIR \"${CMAKE_INSTALL_BINDIR}\")
    cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix)
    cmake_path(ABSOLUTE_PATH BINDIR BASE_DIRECTORY \"\${prefix}\")
    configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/${unit}.in\" \"${CMAKE_CURRENT_BINARY_DIR}/${unit}\" @ONLY)")
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${unit} DESTINATION lib/systemd/system)
endforeach()
install(FILES rankd-jobs.service DESTINATION lib/systemd/system)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME rankd.conf)
install(FILES tmpfiles.conf DESTINATION lib/tmpfiles.d RENAME rankd.conf)
install(FILES rankd.toml rankctld.toml rankd.pam rankctld.logrotate rankd-alerts.yml
        DESTINATION ${CMAKE_INSTALL_DATADIR}/rankd)
