rankd_library(config SOURCES config.cc toml_nesting.cc DEPENDS rankd::os tomlplusplus::tomlplusplus)
