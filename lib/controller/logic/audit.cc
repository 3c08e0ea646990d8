#include "lib/controller/logic/audit.h"

#include <algorithm>

#include "lib/controller/logic/accounts.h"

namespace rankd {
namespace {

std::string programs_of(const v1::JobSpec& spec) {
  std::string programs;
  for (const v1::App& app : spec.apps()) {
    if (!app.argv().empty()) programs += (programs.empty() ? "" : " : ") + for_log(app.argv(0));
  }
  return for_log(programs);
}

}  // namespace

std::string for_log(std::string_view text) {
  constexpr size_t kLongest = 1000;
  return std::string(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

std::string name_caller(const Caller& caller) {
  if (caller.read_only) return "the read-only caller " + caller.name;
  if (caller.resource_manager) return "the resource manager " + caller.name;
  return fmt::format("{} (uid {}) on {}", for_log(caller.user.name()), caller.user.uid(),
                     caller.node);
}

std::string audit_submission(const Caller& caller, const Job& job) {
  std::string line = fmt::format("job {} was submitted by {}", job.id().value, name_caller(caller));
  if (caller.resource_manager)
    line += fmt::format(" for {} (uid {})", caller.user.name(), caller.user.uid());
  if (job.header.allocation() != 0)
    line += fmt::format(" in allocation {}", job.header.allocation());
  return line + ": " + programs_of(job.record.spec());
}

std::string audit_spawn(const Job& job) {
  return fmt::format("job {} was spawned by job {} of {}: {}", job.id().value, job.header.parent(),
                     job.record.owner().name(), programs_of(job.record.spec()));
}

std::string audit_end(const v1::JobSummary& job, const v1::JobResult& result) {
  const std::string cause = describe_cause(result);
  return fmt::format("job {} of {} ended with exit code {} ({}{}{}): {}", job.job(), job.user(),
                     job.exit_code(), result_word(result), cause.empty() ? "" : ": ",
                     for_log(cause), for_log(job.program()));
}

std::string audit_refusal(const Caller& caller, const wire::Request& request, const Error& error) {
  const auto* field = wire::Request::descriptor()->FindFieldByNumber(request.kind_case());
  std::string kind(field == nullptr ? "unknown" : field->name());
  std::ranges::replace(kind, '_', ' ');
  return fmt::format("refused the request \"{}\" of {}: {}", kind, name_caller(caller),
                     for_log(error.message));
}

std::string describe_hosts(const v1::Allocation& allocation) {
  std::string text;
  for (const v1::Allocation::Host& host : allocation.hosts()) {
    text += fmt::format("{}{} (CPUs {}{}{})", text.empty() ? "" : ", ", host.name(), host.cpus(),
                        host.gpus().empty() ? "" : ", GPUs ", host.gpus());
  }
  return for_log(text);
}

}  // namespace rankd
