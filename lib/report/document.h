// A job as JSON or XML. docs/reports.md and docs/schema/ define both.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "lib/base/result.h"
#include "lib/job/job_record.h"
#include "lib/report/text_sink.h"

namespace rankd {

class Markup;

enum class DocumentFormat { kJson, kXml };

// Writes one document as a job runs: the ranks' output as it comes, and then the record. Its memory
// depends on neither the amount of output nor the number of ranks.
class DocumentWriter {
 public:
  DocumentWriter(DocumentFormat format, TextSink sink);
  ~DocumentWriter();

  void write(const v1::Output& chunk);

  // Ends the document. The job may be waiting, running, ended or a dry run. A `failure` is the
  // caller's own, and makes the exit code 125; with an empty record it is a refused launch.
  void finish(const JobRecord& job, std::string_view failure = {});

 private:
  std::unique_ptr<Markup> markup_;
  bool in_output_ = false;
};

// A document without output: XML if the name ends in ".xml", and otherwise JSON.
Result<> write_report_file(const std::string& path, const JobRecord& job,
                           std::string_view failure = {});

}  // namespace rankd
