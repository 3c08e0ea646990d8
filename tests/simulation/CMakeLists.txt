rankd_test(simulation_test LABEL unit SOURCES simulation_test.cc DEPENDS rankd::control rankd::node)
