// rankrun: runs an MPI job.
#include <sys/auxv.h>
#include <unistd.h>

#include "client/rankrun/dry_run.h"
#include "client/rankrun/early_exit.h"
#include "client/rankrun/launch.h"
#include "client/rankrun/singleton.h"
#include "lib/base/core/text.h"
#include "lib/base/os/fd.h"
#include "lib/cli/options/command_line.h"
#include "lib/cli/options/help.h"

namespace rankd {
namespace {

Result<> print(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) return fail_errno("cannot write to stdout");
  return {};
}

Result<> perform(const Invocation& run, std::string_view program) {
  using enum Invocation::Action;
  if (run.action == kHelp) return print(help_text(run.help_topic));
  if (run.action == kVersion) return print(version_text(*run.profile, program));
  return dry_run_on_topology(run);
}

int run_command_line(std::span<const std::string> args) {
  if (const std::optional<int> code = serve_singleton(args)) return *code;
  const Environment environment = Environment::of_this_process();
  // Unlike args[0], this has the folder of PATH in which the program was found.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const std::string path = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  const LauncherProfile& profile = find_profile(path);
  Result<Invocation> run = parse_command_line(args, environment, profile);
  if (!run) return refuse(requested_reports(args, profile), run.error());
  using enum Invocation::Action;
  if (run->action == kRun || (run->action == kDryRun && run->topology_file.empty())) {
    launch(*std::move(run), environment);
  }
  const Result<> done = perform(*run, split(path, '/').back());
  return done ? 0 : refuse(run->reports, done.error());
}

}  // namespace
}  // namespace rankd

int main(int argc, char** argv) {
  rankd::occupy_standard_fds();
  return rankd::run_command_line(std::vector<std::string>(argv, argv + argc));
}
