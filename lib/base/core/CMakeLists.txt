# Debian has no static fmt, and the shared one would bring the shared libstdc++ with it.
set(fmt fmt::fmt-header-only)
if(fmt_VERSION VERSION_LESS 10)
  rankd_library(static_fmt SOURCES static_fmt.cc)
  target_include_directories(rankd_static_fmt SYSTEM PUBLIC
    $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
  set(fmt rankd::static_fmt)
endif()

rankd_library(core SOURCES result.cc text.cc version.cc
              DEPENDS $<IF:$<CONFIG:Debug>,fmt::fmt,${fmt}>)
target_include_directories(rankd_core SYSTEM PRIVATE ${UTF8_INCLUDE_DIR} ${CMAKE_CURRENT_BINARY_DIR})

add_custom_target(release_header BYPRODUCTS release.h
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
          -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/release.h -P ${CMAKE_CURRENT_SOURCE_DIR}/write_release.cmake)
add_dependencies(rankd_core release_header)
