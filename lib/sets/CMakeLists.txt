rankd_library(sets SOURCES id_set.cc host_list.cc DEPENDS rankd::base)
