# Each parser has a program fuzz_NAME, and its first inputs are in seeds/NAME. CTest runs a short
# seeded search. For a real one, configure with clang and -DRANKD_LIBFUZZER=ON (docs/reference/placement.md).
option(RANKD_LIBFUZZER "Link the fuzz targets with libFuzzer" OFF)

rankd_library(fuzz_targets SOURCES commands.cc frames.cc pmi.cc targets.cc
              DEPENDS rankd::command_line rankd::frame rankd::pmi)
rankd_library(fuzz_driver SOURCES driver.cc DEPENDS rankd::os)

foreach(name text_file host_file rankfile scheduler layout_words intel_pinning request commands
             frames pmi)
  add_executable(fuzz_${name} entry.cc)
  target_compile_definitions(fuzz_${name} PRIVATE RANKD_FUZZ_TARGET=fuzz_${name})
  target_link_libraries(fuzz_${name} PRIVATE rankd::fuzz_targets protobuf::libprotobuf)
  set_target_properties(fuzz_${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  if(RANKD_LIBFUZZER)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(fuzz_${name} PRIVATE rankd::fuzz_driver)
    add_test(NAME Fuzz.${name} COMMAND fuzz_${name} ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
    set_tests_properties(Fuzz.${name} PROPERTIES LABELS unit TIMEOUT 180)
    add_dependencies(unit_tests fuzz_${name})
  endif()
endforeach()
