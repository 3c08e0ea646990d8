rankd_library(daemon_main SOURCES daemon_main.cc DEPENDS rankd::daemon_start rankd::loop)

add_subdirectory(controller)
add_subdirectory(node)
add_subdirectory(shepherd)
