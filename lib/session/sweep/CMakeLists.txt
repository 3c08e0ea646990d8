# A sweep's data, apart from running it. Items holds what the tasks differ in, and TaskTable how
# each task ended. task_verdict.h decides what a job's result means for its task. SweepJournal
# appends each finished task to a file, and fills the table from that file when the sweep resumes;
# work_sums.h and program_sums.h give the checksums by which it notices that the work has changed.
# sweep_report.h turns the table into the progress line, the summary and the reports.
rankd_library(sweep
  SOURCES items.cc journal_format_1.cc journal_lines.cc program_sums.cc sweep_journal.cc
          sweep_report.cc task_placeholders.cc task_table.cc task_verdict.cc work_sums.cc
          attempt_log.cc sweep_page.cc sweep_timeline.cc
  DEPENDS rankd::formats rankd::loop rankd::report rankd::transfer)
