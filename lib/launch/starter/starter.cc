#include "lib/launch/starter/starter.h"

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/client/job_daemons.h"
#include "lib/launch/starter/start_report.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

std::vector<StarterKind> all_kinds() {
  using namespace starter_kinds;
  return {RANKD_STARTER_KINDS};
}

Argv default_program(const Environment& environment) {
  for (const StarterKind& kind : all_kinds()) {
    if (Argv program = kind.default_program(environment); !program.empty()) return program;
  }
  // The scheduler has no starter of its own.
  return starter_kinds::ssh.default_program(Environment());
}

// Double quotes, because the script is itself put in single quotes for a remote shell.
std::string in_double_quotes(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (std::string_view("\"\\$`").contains(letter)) quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

}  // namespace

Argv joined(Argv first, const Argv& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Argv quoted_for_shell(Argv words) {
  for (std::string& word : words) {
    // quote_words() writes $'...' for other words, which dash and csh do not read.
    if (quote_words({word}) == word) continue;
    std::string quoted = "'";
    for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
    word = quoted + "'";
  }
  return words;
}

// The script begins with ":" and ends with its arguments. So it also works if a site's wrapper
// around the starter hands the words to a shell without quoting them.
Argv found_on_each_host(const Argv& command, const std::string& prefix,
                        const std::string& variable) {
  const std::string name(split(command.front(), '/').back());
  std::string script = ":; rankd=" + in_double_quotes(command.front());
  const auto or_else = [&](const std::string& path) {
    script += R"(; test -x "$rankd" || rankd=)" + path;
  };
  if (!prefix.empty()) or_else(in_double_quotes(fmt::format("{}/bin/{}", prefix, name)));
  const std::string complaint = fmt::format(
      "{} is not at the same path on this host, nor {}on its PATH{}", name,
      prefix.empty() ? "" : "in " + prefix + "/bin, nor ", prefix.empty() ? "; pass --prefix" : "");
  or_else(fmt::format("$(command -v {}) || {{ echo {} >&2; exit 127; }}", name,
                      in_double_quotes(complaint)));
  script += fmt::format(R"(; export {}; exec "$rankd")", in_double_quotes(variable));
  for (const std::string& word : std::span(command).subspan(1))
    script += " " + in_double_quotes(word);
  // The first word after the script becomes its $0.
  return {"/bin/sh", "-c", script + R"( ${1+"$0"} "$@")"};
}

Argv StartRequest::command_for(const std::string& host) const {
  return joined(command, {"--name", host});
}

std::unique_ptr<Starter> Starter::choose(Argv rsh, Environment environment) {
  if (rsh.empty()) rsh.emplace_back(kDefaultStarter);
  if (rsh.front() == kDefaultStarter) {
    rsh = joined(default_program(environment), {rsh.begin() + 1, rsh.end()});
  }
  const std::string_view name = split(rsh.front(), '/').back();
  StarterKind chosen = starter_kinds::ssh;
  for (const StarterKind& kind : all_kinds()) {
    if (std::ranges::count(split_words(kind.programs), name) > 0) chosen = kind;
  }
  return chosen.make(std::move(rsh), std::move(environment));
}

Result<std::vector<StarterCommand>> Starter::commands(const StartRequest& request) const {
  if (request.hosts.empty()) return {};
  if (!can_change_user()) {
    for (const std::string& host : request.hosts) {
      RANKD_TRY(check_own_login(host, request.logins.find(host),
                                program_.front() + " starts daemons only as you; pass --rsh ssh"));
    }
  }
  return make_commands(request);
}

std::vector<StarterCommand> Starter::once_for_each_host(
    const StartRequest& request, const std::function<Argv(const std::string&)>& arguments) const {
  std::vector<StarterCommand> commands;
  for (const std::string& host : request.hosts) {
    commands.push_back({{host}, joined(program_, arguments(host))});
  }
  return commands;
}

Result<Child> run_starter(const StarterCommand& command, Environment environment, int input,
                          int output) {
  // A starter is often a script, and ssh too runs other programs.
  environment.set("PATH", helper_search_path(environment));
  // Its own session keeps the terminal's signals away, which are for the ranks.
  Result<Child> child = spawn({.paths = helper_paths(command.argv.front(), environment),
                               .argv = command.argv,
                               .environment = environment.entries(),
                               .directory = ".",
                               .fds = {input, output, output},
                               .group = SpawnRequest::Group::kOwnSession});
  if (child) return child;
  return cannot_start_on(command.hosts,
                         child.error().message + "; name another starter with --rsh");
}

}  // namespace rankd
