rankd_test(simulation_test LABEL unit SOURCES node_table_test.cc simulation_test.cc
           DEPENDS rankd::controller_logic rankd::agent rankd::wireup)
rankd_test(scale_test LABEL unit SOURCES scale_test.cc DEPENDS rankd::controller_logic rankd::agent)
