set(docs ${PROJECT_SOURCE_DIR}/docs)
install(FILES ${docs}/man/rankctl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${docs}/man/rankd.8 ${docs}/man/rankctld.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(DIRECTORY ${docs}/ DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN man EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(FILES ${PROJECT_SOURCE_DIR}/CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The rankd authors")
set(CPACK_PACKAGE_DESCRIPTION
    "Starts, places and supervises MPI jobs on one machine or a cluster.
It has a launcher that stands in for mpirun, a node daemon and a controller.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(script postinst prerm postrm)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/debian/${script})
endforeach()
# Debian's packages whose code is compiled or linked into the programs. utfcpp's is too, and GCC's
# libraries are, but their licences ask for no notice in object code.
set(CPACK_RANKD_BUNDLED libcli11-dev libfmt-dev libprotobuf-dev libspdlog-dev libtomlplusplus-dev
                        libxxhash-dev rapidjson-dev)
if(RANKD_TABLES)
  list(APPEND CPACK_RANKD_BUNDLED libcsv-dev)
endif()
set(CPACK_RANKD_HAS_TABLES ${RANKD_HAS_TABLES})
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/debian/bundled.cmake)
set(CPACK_OUTPUT_CONFIG_FILE ${PROJECT_BINARY_DIR}/CPackConfig.cmake)
include(CPack)
