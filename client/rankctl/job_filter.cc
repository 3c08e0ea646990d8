#include "client/rankctl/job_filter.h"

#include <fnmatch.h>

#include <algorithm>
#include <ctime>

#include "lib/base/core/time.h"
#include "lib/model/formats/duration.h"
#include "lib/model/job/labels.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

bool is_in_state(const v1::JobSummary& job, const std::string& word) {
  if (job.unknown_end()) return word == "ended" || word == "unknown";
  return word == state_word(job.state()) ||
         (job.has_exit_code() && word == (job.exit_code() == 0 ? "succeeded" : "failed"));
}

}  // namespace

Result<int64_t> parse_time(const std::string& text, int64_t now_ns, TimeZone zone) {
  for (const char* format : {"%F", "%FT%R", "%FT%T", "%F %R", "%F %T"}) {
    tm date{.tm_isdst = -1};
    const char* rest = strptime(text.c_str(), format, &date);
    if (rest == nullptr || (*rest != 0 && std::string_view(rest) != "Z")) continue;
    return std::clamp<int64_t>(
               *rest == 0 && zone == TimeZone::kLocal ? mktime(&date) : timegm(&date), 0,
               INT64_MAX / kSecond) *
           kSecond;
  }
  const Result<uint64_t> ago_ms = parse_duration_ms(text);
  if (!ago_ms)
    return fail("\"{}\" is neither a time ago, such as 2h, nor a date, such as 2030-01-31T08:00",
                text);
  return now_ns -
         static_cast<int64_t>(std::min<uint64_t>(*ago_ms, now_ns / kMillisecond)) * kMillisecond;
}

Result<std::vector<v1::JobSummary>> JobFilter::apply(std::vector<v1::JobSummary> jobs,
                                                     int64_t now_ns) const {
  const int64_t first_ns = since ? RANKD_TRY(within("--since", parse_time(*since, now_ns))) : 0;
  const int64_t last_ns = until ? RANKD_TRY(within("--until", parse_time(*until, now_ns))) : kNever;
  Labels wanted;
  for (const std::string& label : labels) RANKD_TRY(within("--label", add_label(label, wanted)));
  std::erase_if(jobs, [&](const v1::JobSummary& job) {
    const auto has_state = [&](const std::string& word) { return is_in_state(job, word); };
    return (name && *name != job.name() &&
            (job.name().empty() || fnmatch(name->c_str(), job.name().c_str(), 0) != 0)) ||
           (user && *user != job.user() && *user != std::to_string(job.uid())) ||
           (!states.empty() && std::ranges::none_of(states, has_state)) ||
           !has_labels(job.labels(), wanted) || (allocation && *allocation != job.allocation()) ||
           (sweep && *sweep != job.task().sweep()) || job.submitted_ns() < first_ns ||
           job.submitted_ns() > last_ns;
  });
  return jobs;
}

}  // namespace rankd
