// Writes a job's report as JSON or XML. docs/reference/reports.md and docs/schema/ define both
// formats.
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

// Streams one document to a sink while a job runs: first the ranks' output as it arrives, and then
// the job's record. Memory use depends on neither the amount of output nor the number of ranks.
class DocumentWriter {
 public:
  DocumentWriter(DocumentFormat format, TextSink sink);
  ~DocumentWriter();

  void write(const v1::Output& chunk, std::optional<uint32_t> task = std::nullopt);

  // Writes the job's record and ends the document. The job may be waiting, running, ended or a dry
  // run. `failure` is an error of the caller itself, and makes the exit code 125. A failure with an
  // empty record describes a refused launch.
  void finish(const JobRecord& job, std::string_view failure = {});
  // Ends the document with the result as the caller saw it. That result can differ from the job's
  // own if output was lost on the way to the caller.
  void finish(const JobRecord& job, const std::optional<v1::JobResult>& result);
  // Ends a document that is not about one job. `describe` writes its fields.
  void finish_with(const std::function<void(Markup&)>& describe);

 private:
  std::unique_ptr<Markup> markup_;
  bool in_output_ = false;
};

// add_stacks() writes the lists "stacks" and "unsampled", and add_unsampled() only the second.
// Other documents use them too.
void add_stacks(Markup& out, const v1::Stacks& stacks);
void add_unsampled(Markup& out, const google::protobuf::RepeatedPtrField<v1::Unsampled>& list);
// These write the fields of one element of those lists.
void add_stack_fields(Markup& out, const v1::Stack& stack);
void add_unsampled_fields(Markup& out, const v1::Unsampled& left);

// The job's result, turned into a runtime error with the message `failure` unless that is empty.
std::optional<v1::JobResult> result_with_failure(const JobRecord& job, std::string_view failure);

}  // namespace rankd
