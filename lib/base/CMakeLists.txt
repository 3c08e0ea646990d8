rankd_library(base SOURCES result.cc text.cc version.cc DEPENDS fmt::fmt)
set_source_files_properties(version.cc PROPERTIES
                            COMPILE_DEFINITIONS RANKD_VERSION="${PROJECT_VERSION}")
