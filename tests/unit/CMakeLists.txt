rankd_test(sets_test LABEL unit SOURCES sets_test.cc DEPENDS rankd::sets)
rankd_test(files_test LABEL unit SOURCES files_test.cc process_test.cc DEPENDS rankd::os)
rankd_test(loop_test LABEL unit SOURCES loop_test.cc DEPENDS rankd::loop)
rankd_test(setup_test LABEL unit SOURCES setup_test.cc DEPENDS rankd::certs)
target_compile_definitions(setup_test PRIVATE RANKD_SAMPLES="${PROJECT_SOURCE_DIR}/systemd")
rankd_test(command_test LABEL unit SOURCES command_test.cc DEPENDS rankd::command)
rankd_test(report_test LABEL unit SOURCES inspection_test.cc report_test.cc DEPENDS rankd::report)
rankd_test(command_line_test LABEL unit
           SOURCES attempt_test.cc command_line_test.cc foreign_variables_test.cc profile_test.cc
                   session_test.cc wait_limits_test.cc
           DEPENDS rankd::sessions)
set_property(TARGET report_test command_line_test APPEND PROPERTY
             COMPILE_DEFINITIONS SOURCE_DIR="${PROJECT_SOURCE_DIR}")
rankd_test(channel_test LABEL unit SOURCES channel_test.cc packet_view_test.cc DEPENDS rankd::channel)
rankd_test(calls_test LABEL unit SOURCES calls_test.cc node_stream_test.cc DEPENDS rankd::psk)
rankd_test(wireup_test LABEL unit SOURCES pmi_test.cc wireup_test.cc wrappers_test.cc
           DEPENDS rankd::pmi)
rankd_test(job_test LABEL unit SOURCES job_test.cc DEPENDS rankd::job rankd::agent rankd::os)
target_compile_definitions(job_test PRIVATE RANKD_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
rankd_test(hosting_test LABEL unit SOURCES node_host_test.cc start_tree_test.cc
           DEPENDS rankd::node_host rankd::tree)
rankd_test(sweep_page_test LABEL unit SOURCES sweep_page_test.cc DEPENDS rankd::sweep)
rankd_test(transfer_test LABEL unit SOURCES transfer_test.cc DEPENDS rankd::transfer)
