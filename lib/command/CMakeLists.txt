rankd_library(command SOURCES expansion.cc rank_command.cc DEPENDS rankd::api rankd::sets)
