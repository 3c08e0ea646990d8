rankd_library(embedded SOURCES embedded_controller.cc DEPENDS rankd::control rankd::loop)
