rankd_test(simulation_test LABEL unit SOURCES node_table_test.cc simulation_test.cc
           DEPENDS rankd::controller_logic rankd::agent rankd::wireup)
rankd_test(scale_test LABEL unit SOURCES scale_test.cc DEPENDS rankd::controller_logic rankd::agent)
rankd_test(controller_test LABEL unit
           SOURCES deadlines_test.cc ledger_test.cc node_questions_test.cc protocol_test.cc
           DEPENDS rankd::controller_logic rankd::agent)
