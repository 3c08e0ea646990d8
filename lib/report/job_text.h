// The messages that tell users of a job's progress and end. They stay short for any number of
// ranks, except for the lists that are written to a sink.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/model/job/job_record.h"
#include "lib/report/text_sink.h"

namespace rankd {

enum class ExitReport { kAuto, kNone, kHistogram, kAll };

// Takes "auto", "none", "histogram" or "all".
std::optional<ExitReport> parse_exit_report(std::string_view word);

// The lines for stderr once the job has ended; the sink is not called if there are none. Sentences
// start with "<program>: ". An abort, a failure of the runtime and lost output are reported at
// every level.
void write_exit_report(const JobRecord& job, ExitReport level, std::string_view program,
                       const TextSink& sink);

// Lines such as "<program>: the output of ranks 0-3 on n2 is cut short: <reason>".
void write_output_losses(const v1::JobResult& result, std::string_view program,
                         const TextSink& sink);

// Why the job did not succeed, in one sentence. Empty if it did.
std::string describe_result(const JobRecord& job, const v1::JobResult& result);

// Why the job failed and how its ranks ended, in lines with no prefix. Empty if it did not fail.
std::string describe_ending(const JobRecord& job);

// Says which ranks hold up a running job, such as "waiting for rank 3 on n2 to reach MPI_Init",
// with no newline. Empty if no rank does.
std::string describe_wait(const JobRecord& job);

// The job's state, and a table of its ranks.
void write_job_view(const JobRecord& job, const TextSink& sink);

}  // namespace rankd
