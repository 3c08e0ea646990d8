# Debian's pytest belongs to Debian's Python, which need not be the first on PATH.
find_program(SYSTEM_PYTHON python3 HINTS /usr/bin REQUIRED)

# Each programs/NAME.c becomes NAME.openmpi and NAME.mpich.
file(GLOB sources CONFIGURE_DEPENDS programs/*.c)
list(APPEND sources ${PROJECT_SOURCE_DIR}/docs/examples/deadlock.c)
foreach(library openmpi mpich)
  find_program(MPICC_${library} mpicc.${library} REQUIRED)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    add_custom_command(OUTPUT ${name}.${library} DEPENDS ${source}
      COMMAND ${MPICC_${library}} -O1 -g -Wall -Wextra $<$<BOOL:${RANKD_WERROR}>:-Werror>
              -o ${name}.${library} ${source}
      COMMAND_EXPAND_LISTS)
    list(APPEND programs ${name}.${library})
  endforeach()
endforeach()
foreach(name client tool)
  add_executable(pmix_${name} pmix/${name}.c)
  target_link_libraries(pmix_${name} PRIVATE rankd::pmix)
  set_target_properties(pmix_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
find_library(PMI2_LIBRARY pmi2 REQUIRED)
add_executable(pmi2_client pmix/pmi2_client.c)
target_link_libraries(pmi2_client PRIVATE ${PMI2_LIBRARY})
set_target_properties(pmi2_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(library_user library_user.cc)
target_link_libraries(library_user PRIVATE rankd::client)
set_target_properties(library_user PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_target(e2e_programs ALL DEPENDS ${programs})
add_dependencies(e2e_programs pmi2_client pmix_client pmix_tool rankrun rankctl rankd rankctld
                 rankd-gpu-usage rankd-proxy rankd-shepherd rankd-unwind library_user rankrun_manual)
if(RANKD_HAS_PAM)
  add_dependencies(e2e_programs rankd-pam)
endif()

# Jobs claim their cores within a network namespace. Root gives each test its own, so the tests run
# side by side. Without root they would wait for each other's cores, so they take turns.
execute_process(COMMAND unshare --net --mount mount -t sysfs sysfs /sys
                RESULT_VARIABLE cannot_isolate OUTPUT_QUIET ERROR_QUIET)
if(cannot_isolate)
  set(take_turns RESOURCE_LOCK host_cores)
endif()

# Each test_TOPIC.py is the test e2e.TOPIC.
file(GLOB topics CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS topics)
  string(REGEX REPLACE ".*/test_(.*)\\.py" "e2e.\\1" name ${file})
  add_test(NAME ${name} COMMAND ${SYSTEM_PYTHON} -B -m pytest --verbose ${file})
  set_tests_properties(${name} PROPERTIES LABELS e2e TIMEOUT 900 ${take_turns}
                       ENVIRONMENT RANKD_BUILD=${PROJECT_BINARY_DIR})
endforeach()

# Each kind of fault comes once.
add_test(NAME chaos COMMAND ${PROJECT_SOURCE_DIR}/scripts/chaos --jobs 130 --faults 18)
add_test(NAME chaos.standby COMMAND ${PROJECT_SOURCE_DIR}/scripts/chaos --standby --jobs 60 --faults 6)
foreach(mode standalone own-daemons)
  add_test(NAME chaos.${mode}
           COMMAND ${PROJECT_SOURCE_DIR}/scripts/chaos --mode ${mode} --nodes 3 --jobs 20 --faults 18)
endforeach()
set_tests_properties(chaos chaos.standby chaos.standalone chaos.own-daemons
                     PROPERTIES LABELS chaos TIMEOUT 600 ${take_turns}
                     SKIP_RETURN_CODE 77 ENVIRONMENT RANKD_BUILD=${PROJECT_BINARY_DIR})

# These check what rankd makes of the CPU time that ranks get, so the ranks must be able to get it.
set_tests_properties(e2e.starvation e2e.usage PROPERTIES RUN_SERIAL ON)
# These count on their own faults being the only ones, and a daemon that is starved looks like one.
set_tests_properties(chaos chaos.standby PROPERTIES RUN_SERIAL ON)
# The longest tests start first.
set_tests_properties(e2e.slurm e2e.restarts e2e.standby e2e.waits PROPERTIES COST 100)

add_test(NAME soak COMMAND ${SYSTEM_PYTHON} -B -m pytest --capture=no
                           ${CMAKE_CURRENT_SOURCE_DIR}/test_soak.py)
set_tests_properties(soak PROPERTIES LABELS soak TIMEOUT 3600 RESOURCE_LOCK host_cores
                     ENVIRONMENT "RANKD_BUILD=${PROJECT_BINARY_DIR};RANKD_SOAK_JOBS=10000")
add_test(NAME soak.history COMMAND ${SYSTEM_PYTHON} -B -m pytest
                                   ${CMAKE_CURRENT_SOURCE_DIR}/history.py)
set_tests_properties(soak.history PROPERTIES LABELS soak TIMEOUT 600
                     ENVIRONMENT RANKD_BUILD=${PROJECT_BINARY_DIR})
