rankd_library(report
  SOURCES document.cc html_charts.cc html_parts.cc html_report.cc job_text.cc lane_chart.cc
          last_words.cc line_merger.cc markup.cc node_kinds.cc output_pattern.cc placement_text.cc
          rank_table.cc report_file.cc stack_text.cc table.cc usage_text.cc wording.cc
  DEPENDS rankd::command rankd::job rankd::os rankd::placement)
target_include_directories(rankd_report SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})

install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/schema DESTINATION ${CMAKE_INSTALL_DATADIR}/rankd)
