rankd_library(sets SOURCES id_set.cc host_list.cc host_name.cc DEPENDS rankd::core)
