#include "client/rankrun/foreign_options.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"
#include "lib/formats/words.h"

namespace rankd {
namespace {

using enum OptionTopic;

constexpr auto kForeignOptions = std::to_array<OptionSpec>({
    {"--verbose -v --quiet -q --show-progress --display-allocation --display-devel-allocation "
     "--display-topo --output-proctable --no-aggregate-help -silent-abort -prot",
     0, "", "Another launcher's own messages", kNoEffect},
    {"--debug-daemons --debug-daemons-file --debug-devel -d --debug --leave-session-attached "
     "-profile",
     0, "", "Debugs another launcher", kNoEffect},
    {"--report-state-on-timeout --get-stack-traces", 0, "",
     "A timeout always lists what the ranks were doing, without their stacks", kNoEffect},
    {"--prefix", 1, "DIR",
     "Where Open MPI is. In its drop-in folder, it extends PATH and LD_LIBRARY_PATH", kNoEffect},
    {"--launch-agent --pmix-prefix --app-pmix-prefix --tmpdir", 1, "PATH",
     "Where another launcher's daemon and its files are", kNoEffect},
    {"--noprefix --no-app-prefix --novm --use-regexp --fwd-mpirun-port --do-not-resolve "
     "--hetero-nodes --hetero-apps --enable-instant-on-support --fwd-environment",
     0, "", "How Open MPI's daemons start", kNoEffect},
    {"--max-vm-size --personality --spawn-timeout --forward-signals --gpu-support", 1, "VALUE",
     "How Open MPI's daemons work", kNoEffect},
    {"--ompi-server -nameserver", 1, "ADDRESS",
     "A server for published names; the jobs of one cluster share theirs anyway", kNoEffect},
    {"-launcher -bootstrap -r", 1, "NAME",
     "Hydra's kind of starter. In its drop-in folders, ssh and rsh are obeyed", kNoEffect},
    {"-rmk", 1, "NAME", "Hydra's scheduler; rankrun finds it", kNoEffect},
    {"-demux -topolib -branch-count -tree-width -pmi-connect -hostos", 1, "VALUE",
     "Hydra's internals", kNoEffect},
    {"-iface -localhost", 1, "NAME", "How Hydra's daemons reach each other", kNoEffect},
    {"-pmi-port -pmi-aggregate -pmi-noaggregate -disable-hostname-propagation "
     "-enable-hostname-propagation -disable-x -prefork -noconf",
     0, "", "Hydra's internals", kNoEffect},
    {"-cleanup -enable-auto-cleanup --disable-recovery", 0, "",
     "A failed job's processes are always removed", kNoEffect},
    {"-ordered-output --line-buffer --no-line-buffer", 0, "",
     "Lines from different ranks never mix", kNoEffect},
    {"--transfer --no-transfer --sstartup --no-sstartup --no-vni --single-node-vni --shared "
     "--exclusive",
     0, "", "How PALS prepares a host. The program must be on every host", kNoEffect},
    {"--pmi --include-tasks --exclude-tasks", 1, "VALUE",
     "How PALS prepares a host. Ranks are always offered PMIx and PMI-1", kNoEffect},

    {"--preload-binary --preload-files -hybrid-hosts", 0, "",
     "The program and its files must be at the same path on every host", kRefused},
    {"--add-host --add-hostfile -order-nodes -rankmap -soft -arch -file --cartofile -cf "
     "-use-app-topology -ranks-per-proc",
     0, "", "Choose the hosts and the ranks with -n, --host, --hostfile or --rankfile", kRefused},
    {"-gpu-subdevs-per-proc", 0, "", "Use --gpus-per-rank", kRefused},
    {"--debugger -tv -tva -gdb -gdba -gdb-args -idb --xterm --stop-on-exec --stop-in-init "
     "--stop-in-app",
     0, "", "Start a debugger with --wrap", kRefused},
    {"-aps -mps -trace-pt2pt -trace-collectives", 0, "",
     "Start the tool with --wrap, or set its variables with -genv", kRefused},
    {"--dvm --dvm-uri --hnp --report-uri --report-events --system-server-first "
     "--system-server-only --system-server --keepalive --terminate",
     0, "", "For daemons that stay, use `rankctl up`", kRefused},
    {"--max-restarts -ckpoint -ckpointlib -ckpoint-prefix -ckpoint-interval -ckpoint-num -restart",
     0, "", "rankd restarts no rank", kRefused},
    {"--xml-file --procinfo-file", 0, "", "--report FILE writes rankd's own report", kRefused},
    {"-output-from", 0, "", "Keep the ranks' output apart with -outfile-pattern", kRefused},
    {"--set-cwd-to-session-dir", 0, "", "Choose the directory with -wdir", kRefused},
    {"--index-argv-by-rank", 0, "", "Give each rank its own arguments with --expand", kRefused},
    {"--report-child-jobs-separately", 0, "", "Spawned jobs always count in the exit code",
     kRefused},
    {"-enable-x", 0, "", "Pass --rsh 'ssh -X', and hold DISPLAY back with -genvexcl", kRefused},
    {"--pset --memory-alloc-kinds", 0, "", "rankd tells MPI of no such thing", kRefused},
});

struct OwnSpelling {
  StandIn stand_in;
  std::string_view spelling;
  std::string_view means;
};

constexpr auto kOwnSpellings = std::to_array<OwnSpelling>({
    {StandIn::kOpenMpi, "s", "preload-binary"},
    {StandIn::kOpenMpi, "debug", "debugger"},
    {StandIn::kIntel, "tune", "tuning-file"},
    {StandIn::kPals, "d", "depth"},
    {StandIn::kPals, "l", "label"},
    // PALS ignores these, as we do --pmi.
    {StandIn::kPals, "arch", "pmi"},
    {StandIn::kPals, "file", "pmi"},
    // These are for the whole job there.
    {StandIn::kPals, "env", "genv"},
    {StandIn::kPals, "envall", "genvall"},
    {StandIn::kPals, "envnone", "genvnone"},
    {StandIn::kPals, "envlist", "genvlist"},
});

// An item of --runtime-options, and the options for its being on and off. Empty is no option.
struct RuntimeOption {
  std::string_view item;
  std::string_view on;
  std::string_view off;
};

constexpr auto kRuntimeOptions = std::to_array<RuntimeOption>({
    {"error-nonzero-status", "kill-on-bad-exit", "no-kill-on-bad-exit"},
    {"abort-nonzero-status", "kill-on-bad-exit", "no-kill-on-bad-exit"},
    {"recoverable", "no-abort-on-failure"},
    {"continuous", "no-abort-on-failure"},
    {"donotlaunch", "dry-run"},
    {"show-progress"},
    {"notifyerrors"},
    {"output-proctable"},
    {"report-state-on-timeout"},
    {"get-stack-traces"},
    {"aggregate-help"},
    {"fwd-environment"},
});

}  // namespace

std::span<const OptionSpec> foreign_option_specs() { return kForeignOptions; }

std::string_view spelling_in(StandIn stand_in, std::string_view spelling) {
  for (const OwnSpelling& own : kOwnSpellings) {
    if (own.stand_in == stand_in && own.spelling == spelling) return own.means;
  }
  return spelling;
}

Result<std::vector<GivenOption>> expand_runtime_options(const GivenOption& option) {
  std::vector<GivenOption> options;
  for (const std::string_view item : split(option.values[0], ',')) {
    const size_t equals = item.find('=');
    const std::string name = to_lower(item.substr(0, equals));
    const std::string value(equals == std::string_view::npos ? "on" : item.substr(equals + 1));
    if (name == "timeout" || name == "exec-agent") {
      options.push_back({name == "timeout" ? "timeout" : "exec-agent", option.spelling, {value}});
      continue;
    }
    const auto* known = std::ranges::find(kRuntimeOptions, name, &RuntimeOption::item);
    if (known == kRuntimeOptions.end())
      return fail("{}: \"{:.80}\" is not supported", option.spelling, item);
    const bool is_on = RANKD_TRY(within(option.spelling, parse_switch(value)));
    if (const std::string_view means = is_on ? known->on : known->off; !means.empty())
      options.push_back({means, option.spelling});
  }
  return options;
}

}  // namespace rankd
