rankd_test(placement_test LABEL unit
  SOURCES formats_test.cc gpu_sharing_test.cc mig_test.cc nic_test.cc planner_test.cc
          property_test.cc widening_test.cc
  DEPENDS rankd::command_line rankd::placement rankd::ranks)
target_compile_definitions(placement_test PRIVATE
                           RANKD_GOLDEN_PLANS="${CMAKE_CURRENT_SOURCE_DIR}/golden_plans.txt")

add_executable(plan_speed EXCLUDE_FROM_ALL plan_speed.cc)
target_link_libraries(plan_speed PRIVATE rankd::placement protobuf::libprotobuf)
set_target_properties(plan_speed PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
