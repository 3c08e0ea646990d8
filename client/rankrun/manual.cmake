# The pages that are made from the option table.
add_executable(write_manual write_manual.cc)
target_link_libraries(write_manual PRIVATE rankd::command_line)
set_target_properties(write_manual PROPERTIES PROTOBUF_RUNTIME protobuf::libprotobuf
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(manual ${CMAKE_CURRENT_BINARY_DIR}/rankrun.1)
set(completion ${CMAKE_CURRENT_BINARY_DIR}/rankrun.bash)
add_custom_command(OUTPUT ${manual} ${completion} DEPENDS write_manual
                   COMMAND write_manual man ${manual} COMMAND write_manual bash ${completion})
add_custom_target(rankrun_manual ALL DEPENDS ${manual} ${completion})
add_custom_target(options_page COMMAND write_manual markdown ${PROJECT_SOURCE_DIR}/docs/reference/options.md)
install(FILES ${manual} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${completion} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME rankrun)
