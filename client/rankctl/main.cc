// rankctl's grammar.
#include <CLI/CLI.hpp>

#include "client/rankctl/commands.h"
#include "lib/base/core/text.h"
#include "lib/base/core/version.h"
#include "lib/base/os/fd.h"
#include "lib/client/job_daemons.h"
#include "lib/launch/personal/keeper.h"
#include "lib/launch/tree/invitation.h"
#include "lib/model/formats/duration.h"
#include "lib/model/job/exit_status.h"

namespace rankd {
namespace {

constexpr uint32_t kMostLocalNodes = 1024;
constexpr int kMostCertificateDays = 36'500;

// CLI11's own conversion would read "010" as 8 and "-1" as a huge number.
template <typename Number>
CLI::Validator whole_number(Number most, Number least = 1) {
  const auto check = [most, least](std::string& text) -> std::string {
    const std::optional<Number> number = parse_number<Number>(text);
    if (!number || *number < least)
      return fmt::format("\"{}\" is not a whole number{}", text, least > 0 ? " above 0" : "");
    if (*number > most) return fmt::format("the most is {}", most);
    text = std::to_string(*number);
    return "";
  };
  return {check, ""};
}

CLI::Validator time_in_seconds() {
  const auto convert = [](std::string& text) -> std::string {
    const Result<uint64_t> milliseconds = parse_duration_ms(text);
    if (!milliseconds) return milliseconds.error().message;
    text = fmt::to_string(static_cast<double>(*milliseconds) / 1000);
    return "";
  };
  return {convert, ""};
}

class Grammar {
 public:
  Grammar() {
    app_.set_version_flag("--version", fmt::format("rankctl {}", version_and_commit()));
    app_.require_subcommand(0, 1);
    app_.footer(
        "A command uses the cluster in --dir, behind $RANKD_SOCKET, or the system's.\n"
        "Without --dir, it also finds your runs on this host that have no cluster.");
    add_folder(&app_, kClusterFolder);
    add_cluster_commands();
    add_job_commands();
    add_inspection_commands();
    add_record_commands();
    add_certs();
    add_internal_commands();
  }

  Result<int> run(int argc, const char* const* argv) {
    // CLI11 would read "[a,b]" as a list, and a word such as "top" as one of our commands.
    const std::span words(argv, argc);
    const auto dashes = std::ranges::find(words, std::string_view("--"));
    if (dashes != words.end() &&
        std::find(words.begin(), dashes, std::string_view("exec")) != dashes) {
      arguments_.command.assign(dashes + 1, words.end());
      argc = static_cast<int>(dashes - words.begin());
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& shown) {
      return app_.exit(shown);
    } catch (const CLI::ParseError& error) {
      const std::vector<CLI::App*> chosen = app_.get_subcommands();
      return fail("{}; see rankctl {}--help", error.what(),
                  chosen.empty() ? "" : chosen.front()->get_name() + " ");
    }
    if (command_ == nullptr) return fail("no command; see rankctl --help");
    return command_(arguments_);
  }

 private:
  using Command = Result<int> (*)(const Arguments&);
  static constexpr const char* kClusterFolder = "The folder of a personal cluster";

  void add_folder(CLI::App* app, const char* help) {
    app->add_option("--dir", arguments_.folder, help)->type_name("DIR");
  }

  void add_standalone(CLI::App* app) {
    app->add_flag("--standalone", arguments_.standalone,
                  "Ask no cluster, only the runs on this host")
        ->excludes("--dir");
  }

  void add_json(CLI::App* app) { app->add_flag("--json", arguments_.json, "Print JSON"); }

  CLI::App* add(const char* name, Command command, const char* help,
                const char* folder_help = kClusterFolder) {
    CLI::App* app = app_.add_subcommand(name, help);
    app->callback([this, command] { command_ = command; });
    add_folder(app, folder_help);
    return app;
  }

  CLI::App* add_for_job(const char* name, Command command, const char* help) {
    CLI::App* app = add(name, command, help);
    app->add_option("JOB", arguments_.job, "The job's number")
        ->required()
        ->type_name("")
        ->transform(whole_number(UINT64_MAX));
    add_standalone(app);
    return app;
  }

  CLI::App* add_for_jobs(const char* name, Command command, const char* help) {
    CLI::App* app = add(name, command, help);
    app->add_option("JOB", arguments_.jobs, "Jobs' numbers, or the names of jobs of yours")
        ->type_name("");
    add_filter(app);
    add_standalone(app);
    return app;
  }

  void add_filter(CLI::App* app) {
    JobFilter& filter = arguments_.filter;
    app->add_option("--name", filter.name, "Jobs of this name, in which * is any text")
        ->type_name("NAME");
    app->add_option("--user", filter.user, "Jobs of this user")->type_name("USER");
    app->add_option("--state", filter.states, "Jobs in one of these states")
        ->type_name("")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::IsMember(
            {"waiting", "running", "stopping", "ended", "failed", "succeeded", "unknown"}));
    app->add_option("--since", filter.since,
                    "Jobs submitted since a time ago, such as 2h, or a date")
        ->type_name("TIME");
    app->add_option("--until", filter.until, "Jobs submitted before that")->type_name("TIME");
    app->add_option("--allocation", filter.allocation, "Jobs in this allocation")
        ->type_name("N")
        ->transform(whole_number(UINT64_MAX));
    add_labels(app);
  }

  void add_labels(CLI::App* app) {
    app->add_option("--label", arguments_.filter.labels, "Those with this label")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
  }

  CLI::Option* add_sweep(CLI::App* app, const char* help) {
    return app->add_option("--sweep", arguments_.filter.sweep, help)
        ->type_name("N")
        ->transform(whole_number(UINT64_MAX));
  }

  CLI::App* add_for_hosts(const char* name, Command command, const char* help) {
    CLI::App* app = add(name, command, help);
    app->add_option("HOSTS", arguments_.hosts, "A host list, such as n[1-4],n7")
        ->required()
        ->type_name("");
    return app;
  }

  void add_cluster_commands() {
    CLI::App* up = add("up", run_up, "Start a personal cluster, or its missing daemons");
    ClusterShape& shape = arguments_.shape;
    up->add_option("--local", shape.local_nodes, "Run nodes n1 to nN on this machine")
        ->type_name("N")
        ->transform(whole_number(kMostLocalNodes));
    up->add_option("--topology", shape.topology,
                   "Give each node the topology in this hwloc XML file")
        ->type_name("FILE");
    up->add_option("--host", shape.hosts, "Run a node on each of these hosts, such as n[1-4],n7")
        ->type_name("HOSTS")
        ->excludes("--local", "--topology");
    up->add_option("--rsh", arguments_.rsh, "What starts daemons on other hosts in place of ssh")
        ->type_name("COMMAND")
        ->excludes("--local");
    up->add_option("--port-range", shape.access.ports,
                   "The ports on which the daemons may listen (default: $RANKD_PORT_RANGE, or any)")
        ->type_name("LOW-HIGH")
        ->excludes("--local");
    up->add_option(
          "--iface", shape.access.interfaces,
          "The interfaces or networks over which they talk (default: $RANKD_IFACE, or any)")
        ->type_name("LIST")
        ->excludes("--local");
    up->add_option("--prefix", shape.access.prefix,
                   "Where rankd is installed on the hosts that lack this host's path")
        ->type_name("DIR")
        ->excludes("--local");
    up->add_option("--silence-limit", shape.silence_limit_seconds,
                   "Mark a node down once it has been silent this long (default 30)")
        ->type_name("TIME")
        ->transform(time_in_seconds())
        ->check(CLI::Range(0.1, 1e6).description(""));
    add("down", run_down, "Cancel a personal cluster's jobs, and stop it");
    add_json(add("nodes", run_nodes, "List the nodes, and who holds their cores"));
    CLI::App* allocations = add("allocations", run_allocations, "List the allocations");
    allocations->add_option("--user", arguments_.filter.user, "Those of this user")
        ->type_name("USER");
    add_labels(allocations);
    add_json(allocations);
    add_for_hosts("drain", run_drain, "Keep new jobs off some nodes")
        ->add_option("--reason", arguments_.reason, "Why, for rankctl nodes to show");
    add_for_hosts("resume", run_resume, "Let new jobs onto drained nodes");
    add_for_hosts("forget", run_forget, "Remove retired nodes from the cluster");
  }

  void add_job_commands() {
    CLI::App* jobs = add("jobs", run_jobs, "List the jobs that are active or recent");
    jobs->add_flag("--active", arguments_.active_only, "Only those that have not ended")
        ->excludes(jobs->add_flag("--all", arguments_.all_jobs, "The whole history"));
    add_json(jobs);
    add_filter(jobs);
    add_sweep(jobs, "The tasks of this sweep");
    add_standalone(jobs);
    CLI::App* show = add_for_job("show", run_show, "Show a job and each of its ranks");
    add_json(show);
    show->add_flag("--html", arguments_.html, "Print a page, with drawings")->excludes("--json");
    add_json(add_for_jobs("wait", run_wait,
                          "Wait for jobs, and exit with the first code that is not 0"));
    CLI::App* attach =
        add_for_job("attach", run_attach, "Follow a detached job's output, and exit with its code");
    attach->add_flag("--tag-output", arguments_.tag_output, "Start each line with its rank");
    attach->add_flag("--timestamp-output", arguments_.timestamp_output,
                     "Start each line with its time");
    add_for_job("signal", run_signal, "Send a signal to every rank of a job")
        ->add_option("SIGNAL", arguments_.signal, "A name such as USR1, or a number")
        ->required()
        ->type_name("");
    CLI::App* cancel = add_for_jobs("cancel", run_cancel, "Stop jobs");
    cancel->add_option("--signal", arguments_.signal, "What the ranks get first (default TERM)")
        ->type_name("SIGNAL")
        ->excludes(cancel->add_flag("--force", arguments_.force, "Kill the ranks at once"));
    add_for_jobs("remove-output", run_remove_output,
                 "Delete the output that the nodes keep for jobs that have ended");
  }

  void add_inspection_commands() {
    CLI::App* stacks =
        add("stacks", run_stacks, "Show where the ranks of a job or a sweep are, as one tree");
    CLI::App* top = add("top", run_top, "Show what each rank of a job or a sweep uses");
    for (CLI::App* app : {stacks, top}) {
      app->add_option("JOB", arguments_.inspected,
                      "A job's number, or a name (default: your one active job or sweep)")
          ->type_name("")
          ->excludes(add_sweep(app, "The running tasks of this sweep, as rankctl jobs numbers it"));
      add_standalone(app);
      app->add_option("--task", arguments_.tasks, "Only these tasks of a sweep, such as 0,4-7")
          ->type_name("TASKS");
      app->add_option("--rank", arguments_.ranks, "Only these, such as 0,4-7")->type_name("RANKS");
      add_json(app);
    }
    stacks->add_flag("--threads", arguments_.all_threads, "Every thread, not only the first");
    stacks->add_flag("--all-frames", arguments_.all_frames,
                     "Also the frames inside MPI and outside main");
    CLI::App* exec = add_for_job("exec", run_exec, "Run a command beside a rank");
    exec->add_option("--rank", arguments_.rank, "Which rank (default 0)")
        ->type_name("N")
        ->transform(whole_number(UINT32_MAX, 0U));
    exec->add_flag("--pty", arguments_.pty, "Give the command a terminal");
    exec->footer("The command follows \"--\". In it, %{pid} is the pid of the rank's program.");
  }

  void add_record_commands() {
    CLI::App* usage = add("usage", run_usage, "Sum up the ended jobs, by user and period");
    usage->add_option("--by", arguments_.period, "The period (default month)")
        ->type_name("")
        ->check(CLI::IsMember({"day", "month", "year", "all"}));
    usage->add_option("--user", arguments_.filter.user, "Only this user")->type_name("USER");
    usage
        ->add_option("--since", arguments_.filter.since,
                     "From this day in UTC, or a time ago such as 30d")
        ->type_name("TIME");
    usage->add_option("--until", arguments_.filter.until, "Before this day")->type_name("TIME");
    add_json(usage);
    usage->add_flag("--csv", arguments_.csv, "Print CSV")->excludes("--json");
    add("backup", run_backup, "Copy the controller's store, while it runs")
        ->add_option("FILE", arguments_.file, "Where to write the copy")
        ->required()
        ->type_name("");
    add("erase-environments", run_erase_environments,
        "Erase the environments that an earlier release has stored");
  }

  void add_certs() {
    CLI::App* certs = add("certs", run_certs, "Make, revoke and list a cluster's certificates",
                          "The authority's folder; both are made if missing");
    CertificateOrder& order = arguments_.certificates;
    certs->add_option("--controller", order.controller, "The controller's name, then its aliases")
        ->type_name("NAME,...")
        ->delimiter(',');
    certs->add_option("--nodes", order.nodes, "The compute nodes")->type_name("HOSTS");
    certs->add_option("--logins", order.logins, "The login nodes")->type_name("HOSTS");
    certs->add_option("--resource-manager", order.resource_manager, "A caller of the gRPC API")
        ->type_name("NAME");
    certs
        ->add_option("--read-only", order.read_only,
                     "A caller of the API that only reads, such as a dashboard")
        ->type_name("NAME");
    certs->add_option("--days", order.days, "How long new certificates last")
        ->type_name("N")
        ->capture_default_str()
        ->transform(whole_number(kMostCertificateDays));
    certs->add_flag("--renew", order.renew, "Replace the named certificates if they exist");
    certs
        ->add_option("--revoke", order.revoke,
                     "Revoke all that this holder has been issued, and tell the cluster")
        ->type_name("[ROLE/]NAME")
        ->delimiter(',')
        ->allow_extra_args(false);
    certs->add_option("--send", order.list_to_send, "Only give this revocation list to the cluster")
        ->type_name("FILE")
        ->excludes("--revoke", "--controller", "--nodes", "--logins", "--resource-manager",
                   "--read-only");
    add_json(certs);
  }

  // Only rankrun and rankctl itself run these, so the help leaves them out.
  void add_internal_commands() {
    add(kRelayCommand, run_relay, "Tell rankrun of Slurm's signals")
        ->group("")
        ->add_flag("--in-step", arguments_.in_step);
    add(kKeeperCommand, run_keeper, "Keep the tethers of a personal cluster")->group("");
    CLI::App* tether = add(kTetherCommand, run_tether, "Keep one host's daemon")->group("");
    tether->add_option("--name", arguments_.tether.name);
    tether->add_option("--socket", arguments_.tether.socket);
    tether->add_option(kInvitationOption, arguments_.tether.invitation_file);
    tether->add_flag("--no-cores", arguments_.tether.offers_no_cores);
  }

  CLI::App app_{"Inspects and controls a rankd cluster.", "rankctl"};
  Arguments arguments_;
  Command command_ = nullptr;
};

}  // namespace
}  // namespace rankd

int main(int argc, char** argv) {
  rankd::occupy_standard_fds();
  const rankd::Result<int> code = rankd::Grammar().run(argc, argv);
  if (code) return *code;
  fmt::print(stderr, "{}", rankd::message_line("rankctl", code.error().message));
  return rankd::kExitRuntime;
}
