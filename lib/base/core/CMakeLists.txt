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
set_source_files_properties(version.cc PROPERTIES
                            COMPILE_DEFINITIONS RANKD_VERSION="${PROJECT_VERSION}")
