# A sweep's data, apart from running it. Items holds what the tasks differ in, and TaskTable how
# each task ended. task_verdict.h decides what a job's result means for its task. SweepJournal
# appends each finished task to a file, and fills the table from that file when the sweep resumes;
# work_sums.h and program_sums.h give the checksums by which it notices that the work has changed.
# sweep_report.h turns the table into the progress line, the summary and the reports.
# ParameterTable reads the file of --table, TaskSizes the sizes that have placeholders, and
# TaskFolders and TaskTemplate make the tasks' working directories.
rankd_library(sweep
  SOURCES csv_report.cc folder_patterns.cc item_index.cc items.cc journal_format_1.cc
          journal_lines.cc parameter_table.cc program_sums.cc sweep_journal.cc sweep_report.cc
          table_header.cc task_folders.cc task_placeholders.cc task_sizes.cc task_table.cc
          task_template.cc task_verdict.cc work_sums.cc attempt_log.cc sweep_page.cc
          sweep_timeline.cc
  DEPENDS rankd::formats rankd::loop rankd::report rankd::transfer)
if(RANKD_HAS_TABLES)
  target_sources(rankd_sweep PRIVATE csv_rows.cc)
  target_link_libraries(rankd_sweep PRIVATE rankd::libcsv)
  # Nothing links this. It gives the linter the file's flags.
  add_library(sweep_without_libcsv OBJECT EXCLUDE_FROM_ALL without_libcsv.cc)
  rankd_use(sweep_without_libcsv PRIVATE rankd::core)
else()
  target_sources(rankd_sweep PRIVATE without_libcsv.cc)
endif()
