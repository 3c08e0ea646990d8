if(TARGET rankd::lazy_descriptors)
  add_executable(lazy_descriptors_test lazy_descriptors_test.cc)
  target_link_libraries(lazy_descriptors_test PRIVATE rankd::api)
  rankd_link_for_quick_start(lazy_descriptors_test)
  set_target_properties(lazy_descriptors_test PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME Linking.DescriptorsAreRegisteredOnlyOnDemand COMMAND lazy_descriptors_test)
  set_tests_properties(Linking.DescriptorsAreRegisteredOnlyOnDemand PROPERTIES TIMEOUT 60)
endif()
