rankd_test(sets_test LABEL unit SOURCES sets_test.cc DEPENDS rankd::sets)
