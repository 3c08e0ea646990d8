# Each function case_NAME in a script is the test SCRIPT.NAME.
foreach(script rankctl installed)
  set(path ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(STRINGS ${path} cases REGEX "^case_[a-z_]+\\(\\)")
  list(TRANSFORM cases REPLACE "^case_([a-z_]+).*" "\\1")
  foreach(case IN LISTS cases)
    add_test(NAME ${script}.${case} COMMAND ${path} ${case} ${PROJECT_BINARY_DIR})
    set_tests_properties(${script}.${case} PROPERTIES LABELS operations TIMEOUT 180
                         SKIP_RETURN_CODE 77)
  endforeach()
endforeach()
