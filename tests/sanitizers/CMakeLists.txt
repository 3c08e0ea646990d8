# What the programs need in order to run under a sanitizer. No other build has any of it.
if(NOT RANKD_SANITIZE AND NOT RANKD_SANITIZE_THREADS)
  # Nothing builds this. It tells the lint how to compile the files.
  add_library(sanitizer_support OBJECT EXCLUDE_FROM_ALL address.cc thread.cc thread_suppressions.cc)
  set_target_properties(sanitizer_support PROPERTIES UNITY_BUILD OFF)
  return()
endif()

if(RANKD_SANITIZE)
  add_library(sanitizer_support OBJECT address.cc)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # As a second shared library, GCC's UBSan would ignore log_path.
    target_link_options(sanitizer_support INTERFACE -static-libasan -static-libubsan -rdynamic)
  endif()
else()
  add_library(sanitizer_support OBJECT thread.cc thread_suppressions.cc)
  target_link_options(sanitizer_support INTERFACE LINKER:--wrap=signal,--wrap=close,--wrap=dup2)
endif()
target_link_options(sanitizer_support INTERFACE LINKER:--wrap=clone)
target_compile_options(sanitizer_support PRIVATE -fno-sanitize=all)
foreach(program rankrun rankctl rankd rankctld rankd-proxy rankd-shepherd)
  target_link_libraries(${program} PRIVATE sanitizer_support)
endforeach()

# They stand for users' programs.
foreach(client pmix_client pmix_tool pmi2_client)
  target_compile_options(${client} PRIVATE -fno-sanitize=all)
  target_link_options(${client} PRIVATE -fno-sanitize=all)
endforeach()
