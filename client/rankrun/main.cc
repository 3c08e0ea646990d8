// rankrun: runs an MPI job.
#include <unistd.h>

#include "client/rankrun/command_line.h"
#include "client/rankrun/dry_run.h"
#include "client/rankrun/help.h"
#include "client/rankrun/launch.h"
#include "lib/base/version.h"
#include "lib/os/fd.h"

namespace rankd {
namespace {

Result<> print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) return fail_errno("cannot write to stdout");
  return {};
}

Result<> perform(const Invocation& run) {
  using enum Invocation::Action;
  if (run.action == kHelp || run.action == kHelpAll)
    return print(help_text(run.action == kHelpAll));
  if (run.action == kVersion) return print(fmt::format("rankrun (rankd) {}\n", version()));
  return dry_run_on_topology(run);
}

int run_command_line(std::span<const std::string> args) {
  const Environment environment = Environment::of_this_process();
  Result<Invocation> run = parse_command_line(args, environment);
  if (!run) return refuse(requested_reports(args), run.error());
  using enum Invocation::Action;
  if (run->action == kRun || (run->action == kDryRun && run->topology_file.empty())) {
    launch(*std::move(run), environment);
  }
  const Result<> done = perform(*run);
  return done ? 0 : refuse(run->reports, done.error());
}

}  // namespace
}  // namespace rankd

int main(int argc, char** argv) {
  rankd::occupy_standard_fds();
  return rankd::run_command_line(std::vector<std::string>(argv, argv + argc));
}
