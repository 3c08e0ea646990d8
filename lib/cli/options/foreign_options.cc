// The other launchers' options that rankrun ignores or refuses.
#include "lib/base/core/text.h"
#include "lib/cli/options/option_rows.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

// Accepts only Open MPI's own daemon as the agent. Any other command may put the ranks in a
// container or change their variables, so it cannot be ignored.
Result<> check_launch_agent(OptionUse& use) {
  const std::vector<std::string_view> words = split_words(use.value());
  const std::string_view name = words.size() == 1 ? split(words[0], '/').back() : "";
  if (name == "orted" || name == "prted") return {};
  return fail(
      "rankrun has daemons of its own, and cannot start them through \"{:.80}\"; "
      "put a command before each rank with --wrap all:COMMAND",
      use.value());
}

}  // namespace

std::span<const OptionSpec> ignored_options() {
  using enum OptionKey;
  static constexpr OptionSpec kRows[] = {
      {"--show-progress --display-allocation --display-devel-allocation "
       "--display-topo --output-proctable --no-aggregate-help -silent-abort -prot",
       "",
       "Another launcher's own messages",
       kIgnore,
       {.runtime_items = "show-progress notifyerrors output-proctable aggregate-help"}},
      {"--debug-daemons --debug-daemons-file --debug-devel -d --debug --leave-session-attached "
       "-profile",
       "", "Debugs another launcher", kIgnore},
      {"--report-state-on-timeout",
       "",
       "A timeout always lists what the ranks were doing",
       kIgnore,
       {.runtime_items = "report-state-on-timeout"}},
      {"--pmix-prefix", "PATH", "Where another launcher's own files are", kIgnore},
      {"--launch-agent",
       "PATH",
       "Where Open MPI's daemon is. A command around the daemon is refused",
       check_launch_agent,
       {.variables =
            "OMPI_MCA_orte_launch_agent PRTE_MCA_prte_launch_agent OMPI_MCA_prte_launch_agent"}},
      {"--noprefix --no-app-prefix --novm --use-regexp --fwd-mpirun-port --do-not-resolve "
       "--hetero-nodes --hetero-apps --enable-instant-on-support --fwd-environment",
       "",
       "How Open MPI's daemons start",
       kIgnore,
       {.runtime_items = "fwd-environment"}},
      {"--personality --spawn-timeout", "VALUE", "How Open MPI's daemons work", kIgnore},
      {"--gpu-support", "true", "Libraries keep their GPU support. False is refused",
       [](OptionUse& use) -> Result<> {
         if (RANKD_TRY(parse_switch(use.value()))) return {};
         return fail(
             "rankd cannot switch a library's GPU support off; set the library's own variable");
       }},
      {"--ompi-server -nameserver",
       "ADDRESS",
       "A server for published names. The jobs of a cluster share theirs anyway, and without one "
       "it is refused",
       [](OptionUse& use) { use.run.needs_cluster = use.option.spelling; },
       {.variables = "I_MPI_HYDRA_NAMESERVER"}},
      {"-rmk", "NAME",
       "Hydra's scheduler, which rankrun finds. A choice that would give other hosts is refused",
       kResourceManager},
      {"-demux -topolib -branch-count -tree-width -pmi-connect -hostos", "VALUE",
       "Hydra's internals", kIgnore},
      {"-pmi-aggregate -pmi-noaggregate -disable-hostname-propagation "
       "-enable-hostname-propagation -disable-x -prefork -noconf",
       "", "Hydra's internals", kIgnore},
      {"-cleanup -enable-auto-cleanup --disable-recovery", "",
       "A failed job's processes are always removed", kIgnore},
      {"-ordered-output --line-buffer --no-line-buffer", "", "Lines from different ranks never mix",
       kIgnore},
      {"--no-transfer --sstartup --no-sstartup --no-vni --single-node-vni --shared", "",
       "How PALS prepares a host", kIgnore},
      {"--pmi --include-tasks --exclude-tasks", "VALUE",
       "How PALS prepares a host. Ranks are always offered PMIx, PMI-1 and PMI-2", kIgnore},
  };
  return kRows;
}

std::span<const OptionSpec> refused_options() {
  static constexpr OptionSpec kRows[] = {
      {"-hybrid-hosts", "", "Give each kind of host its program, with \":\" between them", kRefuse},
      {"--add-host --add-hostfile -order-nodes -rankmap -soft -arch -file --cartofile -cf "
       "-use-app-topology -ranks-per-proc",
       "", "Choose the hosts and the ranks with -n, --host, --hostfile or --rankfile", kRefuse},
      {"--max-vm-size", "", "Choose the hosts with --host or --hostfile", kRefuse},
      {"--exclusive", "", "Ask the scheduler for whole hosts", kRefuse},
      {"-gpu-subdevs-per-proc", "", "Use --gpus-per-rank", kRefuse},
      {"--debugger -tv -tva -gdb -gdba -gdb-args -idb --xterm --stop-in-app", "",
       "Start a debugger with --wrap, or attach one after --stop-on-exec or --stop-in-init",
       kRefuse},
      {"-aps -mps -trace-pt2pt -trace-collectives", "",
       "Start the tool with --wrap, or set its variables with -genv", kRefuse},
      {"--dvm --dvm-uri --hnp --report-uri --report-events --system-server-first "
       "--system-server-only --system-server --keepalive --terminate",
       "", "For daemons that stay, use `rankctl up`", kRefuse},
      {"--max-restarts -ckpoint -ckpointlib -ckpoint-prefix -ckpoint-interval -ckpoint-num "
       "-restart",
       "", "--retries restarts a whole job, and nothing restarts one rank", kRefuse},
      {"--xml-file --procinfo-file", "", "--report FILE writes rankd's own report", kRefuse},
      {"--set-cwd-to-session-dir", "", "Choose the directory with -wdir", kRefuse},
      {"--index-argv-by-rank", "", "Give each rank its own arguments with --expand", kRefuse},
      {"--report-child-jobs-separately", "", "Spawned jobs always count in the exit code", kRefuse},
      {"-enable-x", "", "Pass --rsh 'ssh -X', and hold DISPLAY back with -genvexcl", kRefuse},
      {"--memory-alloc-kinds", "", "rankd tells MPI of no such thing", kRefuse},
  };
  return kRows;
}

}  // namespace rankd
