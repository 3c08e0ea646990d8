// The options for what rankrun shows and reports, and for how it reaches the hosts.
#include "lib/base/core/text.h"
#include "lib/cli/options/option_rows.h"

namespace rankd {
namespace {

Result<> store_path(const OptionUse& use, std::string& path) {
  if (use.value().empty()) return fail("the path is empty");
  path = use.value();
  return {};
}

Result<> apply_display(OptionUse& use) {
  for (const std::string_view item : split(use.value(), ',')) {
    // A qualifier such as ":parseable" only changes how Open MPI writes it.
    const std::string word = to_lower(item.substr(0, item.find_first_of(":=")));
    if (word == "map" || word == "map-devel") {
      use.run.display_map = true;
    } else if (word == "bind" || word == "bindings") {
      use.run.report_bindings = true;
    } else if (word != "alloc" && word != "allocation" && word != "topo" && word != "cpus") {
      return fail("\"{}\" is not map or bindings", item);
    }
  }
  return {};
}

Result<> choose_hold(v1::Hold hold, Invocation& run) {
  if (run.spec.hold() != v1::HOLD_NONE && run.spec.hold() != hold) {
    return fail("ranks stop on exec or in MPI_Init, not both");
  }
  run.spec.set_hold(hold);
  // The user needs the hosts and the pids to attach a debugger.
  run.report_bindings = true;
  return {};
}

Result<> set_allocation(OptionUse& use) {
  use.run.allocation = parse_number<uint64_t>(use.value()).value_or(0);
  use.run.insists_on_allocation = use.option.spelling != "RANKD_ALLOCATION";
  if (use.run.allocation == 0) return fail("\"{}\" is not an allocation's number", use.value());
  return {};
}

Result<> choose_document(DocumentFormat format, ReportRequest& reports) {
  if (reports.document.value_or(format) != format) {
    return fail("stdout is JSON or XML, not both; --report FILE can hold the other");
  }
  reports.document = format;
  return {};
}

}  // namespace

std::span<const OptionSpec> seeing_options() {
  static constexpr OptionSpec kRows[] = {
      {"--dry-run --do-not-launch",
       "",
       "Show the plan, and start and hold nothing",
       [](OptionUse& use) { use.run.action = Invocation::Action::kDryRun; },
       {.variables = "OMPI_MCA_orte_do_not_launch",
        .runtime_items = "donotlaunch",
        .summary = "Show where each rank would run, and start nothing"}},
      {"--topology", "FILE.xml", "With --dry-run, take every host to be this hwloc machine, idle",
       [](OptionUse& use) { return store_path(use, use.run.topology_file); }},
      {"--report-bindings",
       "",
       "Show each rank's pid, host and CPUs as it starts",
       [](OptionUse& use) { use.run.report_bindings = true; },
       {.variables = "OMPI_MCA_hwloc_base_report_bindings"}},
      {"--display-map --display-devel-map --display-diffable-map -print-rank-map",
       "",
       "Show the ranks on each host, package and core",
       [](OptionUse& use) { use.run.display_map = true; },
       {.variables = "OMPI_MCA_rmaps_base_display_map OMPI_MCA_rmaps_base_display_devel_map"}},
      {"--display", "LIST", "Open MPI 5's form of the last two: map, bindings", apply_display},
      {"--stop-on-exec",
       "",
       "Hold each rank before its first instruction, for a debugger, until the job gets SIGCONT",
       [](OptionUse& use) { return choose_hold(v1::HOLD_ON_EXEC, use.run); },
       {.runtime_items = "stop-on-exec"}},
      {"--stop-in-init",
       "",
       "Hold each rank inside MPI_Init, for a debugger, until the job gets SIGCONT",
       [](OptionUse& use) { return choose_hold(v1::HOLD_IN_INIT, use.run); },
       {.runtime_items = "stop-in-init"}},
      {"--usage", "",
       "At the end, sum up the ranks' CPU time, memory and use of GPUs, and name what looks "
       "wasteful",
       [](OptionUse& use) {
         use.run.shows_usage = true;
         use.spec().set_count_threads(true);
       }},
      {"--verbose -v", "",
       "Say which mode was chosen and why, which starters ran, and how long each stage took",
       [](OptionUse& use) { use.run.verbose = true; }},
      {"--quiet -q",
       "",
       "Write none of rankrun's notices. Errors and the exit report remain",
       [](OptionUse& use) { use.run.notices = Notices::kNone; },
       {.variables = "OMPI_MCA_orte_execute_quiet PRTE_MCA_prte_execute_quiet"}},
  };
  return kRows;
}

std::span<const OptionSpec> report_options() {
  static constexpr OptionSpec kRows[] = {
      {"--json", "", "Make stdout one JSON document, with the ranks' output inside",
       [](OptionUse& use) { return choose_document(DocumentFormat::kJson, use.run.reports); }},
      {"--xml",
       "",
       "Make stdout one XML document, with the ranks' output inside",
       [](OptionUse& use) { return choose_document(DocumentFormat::kXml, use.run.reports); },
       {.variables = "OMPI_MCA_orte_xml_output"}},
      {"--report",
       "FILE",
       "Write the report to FILE: XML for .xml, a page for .html, a sweep's table for .csv, "
       "otherwise JSON",
       [](OptionUse& use) { return store_path(use, use.run.reports.file); },
       {.summary = "Write a report as .json, .xml or .html"}},
  };
  return kRows;
}

std::span<const OptionSpec> launcher_options() {
  using enum OptionKey;
  static constexpr OptionSpec kRows[] = {
      {"--dialect",
       "openmpi|intel|mpich",
       "Whose rules apply where launchers differ (default: $RANKRUN_DIALECT, or openmpi)",
       kDialect,
       {.variables = "RANKRUN_DIALECT"}},
      {"--rsh -launcher-exec -bootstrap-exec", "COMMAND",
       "What starts daemons on other hosts in place of ssh", kRsh},
      {"-launcher -bootstrap -r", "NAME",
       "Hydra's kind of starter: ssh, rsh, or the scheduler's that rankrun would use anyway",
       kLauncher},
      {"-bootstrap-exec-args -launcher-exec-args", "WORDS", "More arguments for what starts them",
       kLauncherArguments},
      {"--port-range", "LOW-HIGH",
       "The ports on which the job's daemons may listen (default: $RANKD_PORT_RANGE, or any)",
       kPortRange},
      {"--iface", "LIST",
       "The interfaces or networks over which they talk, or after ^ those to avoid (default: "
       "$RANKD_IFACE, or any)",
       kInterfaces},
      {"-localhost", "NAME", "The name or address at which they try this host first", kOwnName},
      {"--report-pid", "FILE|-|+", "Write rankrun's pid to FILE, to stdout or to stderr",
       [](OptionUse& use) { return store_path(use, use.run.pid_file); }},
      {"--tmpdir",
       "DIR",
       "Keep rankd's temporary files on this host in DIR, and not in $TMPDIR or /tmp",
       [](OptionUse& use) { return store_path(use, use.run.temporary_root); },
       {.variables = "OMPI_MCA_orte_local_tmpdir_base OMPI_MCA_orte_tmpdir_base "
                     "PRTE_MCA_prte_local_tmpdir_base PRTE_MCA_prte_tmpdir_base I_MPI_TMPDIR"}},
      {"--allocation",
       "N",
       "Run in this allocation of the cluster (default: $RANKD_ALLOCATION)",
       set_allocation,
       {.variables = "RANKD_ALLOCATION"}},
      {"--standalone", "", "Use no cluster, even where one is configured",
       [](OptionUse& use) { use.run.standalone = true; }},
      {"--allow-run-as-root", "", "Accepted, and not needed", kIgnore},
      {"--help -h", "",
       "Show the usual options. Follow it with a topic or an option for more, or with \"all\"",
       kHelp},
      {"--version -V -info", "", "Show the version", kVersion},
  };
  return kRows;
}

}  // namespace rankd
