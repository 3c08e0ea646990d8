rankd_library(sweep SOURCES items.cc sweep_journal.cc sweep_report.cc task_table.cc
              DEPENDS rankd::formats rankd::loop rankd::report)
