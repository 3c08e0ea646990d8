rankd_library(sweep
  SOURCES items.cc journal_format_1.cc journal_lines.cc program_sums.cc sweep_journal.cc
          sweep_report.cc task_placeholders.cc task_table.cc task_verdict.cc work_sums.cc
  DEPENDS rankd::formats rankd::loop rankd::report rankd::transfer)
