find_package(GTest REQUIRED)
include(GoogleTest)
# The tests are above every layer.
include_directories(${PROJECT_SOURCE_DIR})

# rankd_test(NAME LABEL label SOURCES file... DEPENDS target...) builds a GoogleTest program and
# registers each of its tests, with a time limit.
function(rankd_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;DEPENDS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_DEPENDS} GTest::gmock GTest::gtest_main
                        protobuf::libprotobuf)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  if(RANKD_SANITIZE)
    target_link_libraries(${name} PRIVATE sanitizer_support)
  endif()
  # Optimizing the tests' own code takes far longer than running it.
  target_compile_options(${name} PRIVATE -O0)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES LABELS ${arg_LABEL} TIMEOUT 180)
  # The sanitizers' build makes only this target.
  if(arg_LABEL STREQUAL "unit")
    add_dependencies(unit_tests ${name})
  endif()
endfunction()

add_custom_target(unit_tests)
add_subdirectory(unit)
add_subdirectory(linking)
add_subdirectory(placement)
add_subdirectory(store)
add_subdirectory(fuzz)
add_subdirectory(operations)
add_subdirectory(e2e)
add_subdirectory(simulation)
add_subdirectory(guest)
add_subdirectory(benchmarks)
add_subdirectory(sanitizers)
