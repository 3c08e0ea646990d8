// The other launchers' options that rankrun ignores or refuses.
#include "client/rankrun/option_rows.h"

namespace rankd {

std::span<const OptionSpec> ignored_options() {
  using enum OptionKey;
  static constexpr OptionSpec kRows[] = {
      {"--quiet -q --show-progress --display-allocation --display-devel-allocation "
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
      {"--prefix", "DIR",
       "Where Open MPI is. In its drop-in folder, it extends PATH and LD_LIBRARY_PATH", kPrefix},
      {"--launch-agent --pmix-prefix --app-pmix-prefix --tmpdir", "PATH",
       "Where another launcher's daemon and its files are", kIgnore},
      {"--noprefix --no-app-prefix --novm --use-regexp --fwd-mpirun-port --do-not-resolve "
       "--hetero-nodes --hetero-apps --enable-instant-on-support --fwd-environment",
       "",
       "How Open MPI's daemons start",
       kIgnore,
       {.runtime_items = "fwd-environment"}},
      {"--max-vm-size --personality --spawn-timeout --forward-signals --gpu-support", "VALUE",
       "How Open MPI's daemons work", kIgnore},
      {"--ompi-server -nameserver", "ADDRESS",
       "A server for published names; the jobs of one cluster share theirs anyway", kIgnore},
      {"-launcher -bootstrap -r", "NAME",
       "Hydra's kind of starter. In its drop-in folders, ssh and rsh are obeyed", kLauncher},
      {"-rmk", "NAME", "Hydra's scheduler; rankrun finds it", kIgnore},
      {"-demux -topolib -branch-count -tree-width -pmi-connect -hostos", "VALUE",
       "Hydra's internals", kIgnore},
      {"-iface -localhost", "NAME", "How Hydra's daemons reach each other", kIgnore},
      {"-pmi-port -pmi-aggregate -pmi-noaggregate -disable-hostname-propagation "
       "-enable-hostname-propagation -disable-x -prefork -noconf",
       "", "Hydra's internals", kIgnore},
      {"-cleanup -enable-auto-cleanup --disable-recovery", "",
       "A failed job's processes are always removed", kIgnore},
      {"-ordered-output --line-buffer --no-line-buffer", "", "Lines from different ranks never mix",
       kIgnore},
      {"--transfer --no-transfer --sstartup --no-sstartup --no-vni --single-node-vni --shared "
       "--exclusive",
       "", "How PALS prepares a host. --preload-binary carries the program", kIgnore},
      {"--pmi --include-tasks --exclude-tasks",
       "VALUE",
       "How PALS prepares a host. Ranks are always offered PMIx, PMI-1 and PMI-2",
       kIgnore,
       {.dialects = {{{.launcher = StandIn::kPals, .spellings = "arch file"}}}}},
  };
  return kRows;
}

std::span<const OptionSpec> refused_options() {
  static constexpr OptionSpec kRows[] = {
      {"-hybrid-hosts", "", "Give each kind of host its program, with \":\" between them", kRefuse},
      {"--add-host --add-hostfile -order-nodes -rankmap -soft -arch -file --cartofile -cf "
       "-use-app-topology -ranks-per-proc",
       "", "Choose the hosts and the ranks with -n, --host, --hostfile or --rankfile", kRefuse},
      {"-gpu-subdevs-per-proc", "", "Use --gpus-per-rank", kRefuse},
      {"--debugger -tv -tva -gdb -gdba -gdb-args -idb --xterm --stop-in-app",
       "",
       "Start a debugger with --wrap, or attach one after --stop-on-exec or --stop-in-init",
       kRefuse,
       {.dialects = {{{.launcher = StandIn::kOpenMpi, .spellings = "debug"}}}}},
      {"-aps -mps -trace-pt2pt -trace-collectives", "",
       "Start the tool with --wrap, or set its variables with -genv", kRefuse},
      {"--dvm --dvm-uri --hnp --report-uri --report-events --system-server-first "
       "--system-server-only --system-server --keepalive --terminate",
       "", "For daemons that stay, use `rankctl up`", kRefuse},
      {"--max-restarts -ckpoint -ckpointlib -ckpoint-prefix -ckpoint-interval -ckpoint-num "
       "-restart",
       "", "--retries restarts a whole job, and nothing restarts one rank", kRefuse},
      {"--xml-file --procinfo-file", "", "--report FILE writes rankd's own report", kRefuse},
      {"-output-from", "", "Keep the ranks' output apart with -outfile-pattern", kRefuse},
      {"--set-cwd-to-session-dir", "", "Choose the directory with -wdir", kRefuse},
      {"--index-argv-by-rank", "", "Give each rank its own arguments with --expand", kRefuse},
      {"--report-child-jobs-separately", "", "Spawned jobs always count in the exit code", kRefuse},
      {"-enable-x", "", "Pass --rsh 'ssh -X', and hold DISPLAY back with -genvexcl", kRefuse},
      {"--memory-alloc-kinds", "", "rankd tells MPI of no such thing", kRefuse},
  };
  return kRows;
}

}  // namespace rankd
