// A job as JSON or XML. docs/reference/reports.md and docs/schema/ define both.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"
#include "lib/model/job/job_record.h"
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

  void write(const v1::Output& chunk, std::optional<uint32_t> task = std::nullopt);

  // Ends the document. The job may be waiting, running, ended or a dry run. A `failure` is the
  // caller's own, and makes the exit code 125; with an empty record it is a refused launch.
  void finish(const JobRecord& job, std::string_view failure = {});
  // With the result as the caller has seen it, which may have lost output that the job had not.
  void finish(const JobRecord& job, const std::optional<v1::JobResult>& result);
  // With other fields than a job's.
  void finish_with(const std::function<void(Markup&)>& describe);

 private:
  std::unique_ptr<Markup> markup_;
  bool in_output_ = false;
};

// The lists "stacks" and "unsampled", or the second alone, for other documents too.
void add_stacks(Markup& out, const v1::Stacks& stacks);
void add_unsampled(Markup& out, const google::protobuf::RepeatedPtrField<v1::Unsampled>& list);

// The result of a job whose launcher has failed for this reason, or else the job's own.
std::optional<v1::JobResult> result_with_failure(const JobRecord& job, std::string_view failure);

}  // namespace rankd
