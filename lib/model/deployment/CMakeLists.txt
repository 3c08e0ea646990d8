rankd_library(deployment SOURCES deployment.cc DEPENDS rankd::core)
