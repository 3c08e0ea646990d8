add_executable(store_test store_test.cc)
target_link_libraries(store_test PRIVATE rankd::store GTest::gmock GTest::gtest_main
                      protobuf::libprotobuf)
set_target_properties(store_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_test(NAME store.sqlite COMMAND store_test --gtest_filter=*/sqlite)
set_tests_properties(store.sqlite PROPERTIES LABELS store TIMEOUT 180)
if(RANKD_HAS_POSTGRESQL)
  add_test(NAME store.postgresql COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with_postgres.sh
                                         $<TARGET_FILE:store_test> --gtest_filter=-*/sqlite)
  set_tests_properties(store.postgresql PROPERTIES LABELS store TIMEOUT 180)
endif()
