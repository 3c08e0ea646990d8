rankd_test(sets_test LABEL unit SOURCES sets_test.cc DEPENDS rankd::sets)
rankd_test(setup_test LABEL unit SOURCES setup_test.cc DEPENDS rankd::certs)
target_compile_definitions(setup_test PRIVATE RANKD_SAMPLES="${PROJECT_SOURCE_DIR}/systemd")
