// Writes the file that --report names. The report has none of the ranks' output. It is XML if the
// name ends in ".xml", HTML if it ends in ".html", CSV if it ends in ".csv", and otherwise JSON.
//
// The file is written under another name and then renamed, so it appears whole or not at all. A
// pipe, a device, and a file in a read-only folder are written in place.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"
#include "lib/report/document.h"
#include "lib/report/placement_text.h"

namespace rankd {

// Checks before the job starts that the report can be written, without creating or changing a file.
// Keep the returned descriptor open until the report is written; otherwise a pipe's reader would
// see the end of its input.
Result<Fd> check_report_file(const std::string& path);

bool is_html_report(std::string_view path);
bool is_csv_report(std::string_view path);

// The forms of one report. The file's name decides which is used.
struct ReportContent {
  std::function<std::string()> page;
  std::function<void(DocumentWriter&)> document;
  // Only a sweep has this form. Without it, a CSV file is left as it is.
  std::function<void(const TextSink&)> table;
};

Result<> write_report_file(const std::string& path, const ReportContent& content);
// The last arguments are those of DocumentWriter::finish(). Only a page needs the topologies.
Result<> write_report_file(const std::string& path, const JobRecord& job,
                           std::string_view failure = {});
Result<> write_report_file(const std::string& path, const JobRecord& job,
                           const std::optional<v1::JobResult>& result,
                           const TopologyLookup& topology_of = no_topology);

}  // namespace rankd
