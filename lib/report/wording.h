// The words and numbers that the reports share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/command/rank_command.h"
#include "lib/model/job/job_record.h"
#include "lib/report/text_sink.h"

namespace rankd {

// Turns an enum value's name into a word: "STOP_REASON_RANK_FAILED" with the prefix "STOP_REASON_"
// gives "rank-failed". A value from a newer release has no name, and gives "unknown".
std::string enum_word(std::string_view name, std::string_view prefix);
std::string outcome_word(v1::Outcome outcome);
std::string state_word(v1::JobState state);
std::string policy_word(v1::MemoryPolicy policy);

// "exited 3", "signaled SIGSEGV", "stopped".
std::string name_outcome(const v1::RankEnd& end);

// "2030-01-31T12:00:00.000Z", with `digits` of the second, from 1 to 9.
std::string utc_time(int64_t time_ns, int digits);

// "0-3,8", or "0,2,4,... (500 in all)" where there are more than `max_ranges`.
std::string short_list(const RangeSet& ids, size_t max_ranges = 8);
// "rank 3", "ranks 0-1,3".
std::string name_ranks(const RankSet& ranks);
// The hosts at these indexes into Plan.nodes, as in "n[1-4]". A long list is cut short as in
// short_list().
std::string name_hosts(const JobRecord& job, const std::vector<uint32_t>& nodes);
// "ranks 0-1,3 on n[1-2]".
std::string name_ranks_and_hosts(const JobRecord& job, const RankSet& ranks);
// "rank 2 on n2 (pid 4242)".
std::string name_process(const v1::RankStatus& rank);

// One line that a POSIX.1-2024 shell would read as these words.
std::string quote_words(const std::vector<std::string>& words);

// Works out the ranks' arguments for display. The job must outlive this object.
class RankArguments {
 public:
  explicit RankArguments(const JobRecord& job)
      : job_(job), table_(CommandTable::make(job.spec())) {}

  Result<RankCommand> command(const v1::RankStatus& rank) const;
  // The rank's arguments. If its placeholders have no value, they are given as written in the spec.
  std::vector<std::string> of(const v1::RankStatus& rank) const;

 private:
  const JobRecord& job_;
  Result<CommandTable> table_;
};

// Buffers small pieces of text, and passes them to the sink in large ones. Call flush() at the end.
class TextBuffer {
 public:
  explicit TextBuffer(TextSink sink) : sink_(std::move(sink)) {}

  TextBuffer& operator<<(std::string_view piece);
  void flush();

 private:
  TextSink sink_;
  std::string text_;
};

}  // namespace rankd
