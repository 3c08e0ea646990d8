rankd_library(embedded SOURCES embedded_controller.cc
              DEPENDS rankd::controller_logic rankd::deployment rankd::loop)
