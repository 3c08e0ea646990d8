if(TARGET rankd::lazy_descriptors)
  add_executable(lazy_descriptors_test lazy_descriptors_test.cc)
  target_link_libraries(lazy_descriptors_test PRIVATE rankd::api)
  rankd_link_for_quick_start(lazy_descriptors_test)
  set_target_properties(lazy_descriptors_test PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME Linking.DescriptorsAreRegisteredOnlyOnDemand COMMAND lazy_descriptors_test)
  set_tests_properties(Linking.DescriptorsAreRegisteredOnlyOnDemand PROPERTIES TIMEOUT 60)

  # Each of these libraries would add to the start of every job.
  if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    foreach(program rankrun rankd-proxy rankd-shepherd)
      set(test Linking.NeedsNoLibraryThatIsSlowToLoad.${program})
      add_test(NAME ${test} COMMAND ${CMAKE_READELF} --dynamic $<TARGET_FILE:${program}>)
      set_tests_properties(${test} PROPERTIES TIMEOUT 60 PASS_REGULAR_EXPRESSION "libc\\.so"
                           FAIL_REGULAR_EXPRESSION "lib(stdc|fmt|grpc|protobuf|spdlog|toml)")
    endforeach()
  endif()
endif()
