# `ctest -L guest` fetches a kernel and boots an emulated machine, so scripts/test leaves it out.
add_executable(guest_probe probe.c)
set_target_properties(guest_probe PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_test(NAME guest COMMAND ${SYSTEM_PYTHON} -B -m pytest --verbose -p no:cacheprovider
                            ${CMAKE_CURRENT_SOURCE_DIR}/test_guest.py)
set_tests_properties(guest PROPERTIES LABELS guest TIMEOUT 2000 RUN_SERIAL ON
                     ENVIRONMENT RANKD_BUILD=${PROJECT_BINARY_DIR})
