# Debian has no static fmt, and the shared one would bring the shared libstdc++ with it.
rankd_library(base SOURCES result.cc text.cc version.cc
              DEPENDS $<IF:$<CONFIG:Debug>,fmt::fmt,fmt::fmt-header-only>)
set_source_files_properties(version.cc PROPERTIES
                            COMPILE_DEFINITIONS RANKD_VERSION="${PROJECT_VERSION}")
