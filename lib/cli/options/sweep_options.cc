// The options for sweeps, retries, training jobs and preloaded files.
#include "lib/cli/options/sweep_options.h"

#include "lib/base/core/text.h"
#include "lib/base/sets/host_list.h"
#include "lib/cli/options/option_rows.h"
#include "lib/model/formats/duration.h"
#include "lib/model/formats/host_file.h"
#include "lib/model/formats/words.h"
#include "lib/model/job/labels.h"
#include "lib/model/job/retry_policy.h"
#include "lib/report/report_file.h"

namespace rankd {
namespace {

Result<> choose_items(OptionUse& use, std::string& source) {
  if (use.spec().has_task()) return fail("a sweep has one --each, one --array or one --table");
  if (use.value().empty()) return fail("the value is empty");
  source = use.value();
  use.spec().mutable_task();
  return {};
}

Result<> set_retries(OptionUse& use) {
  use.run.retries = RANKD_TRY(parse_count(use.value(), 0, kMostRetries));
  use.spec().set_attempt(0);
  use.spec().mutable_restarts()->set_retries(use.run.retries);
  return {};
}

Result<> set_spares(OptionUse& use) {
  use.spec().mutable_placement()->set_spares(RANKD_TRY(parse_count(use.value(), 0, kMaxHosts)));
  return {};
}

Result<> set_check(OptionUse& use) {
  if (trim(use.value()).empty()) return fail("the command is empty");
  use.spec().set_attempt(0);
  use.spec().mutable_restarts()->set_check(std::string(use.value()));
  return {};
}

Result<> set_check_timeout(OptionUse& use) {
  const uint64_t limit_ms = RANKD_TRY(parse_duration_ms(use.value()));
  if (limit_ms == 0) return fail("the time must be more than 0");
  use.spec().mutable_restarts()->set_check_timeout_ms(limit_ms);
  return {};
}

Result<> add_final_codes(OptionUse& use) {
  constexpr uint32_t kLargestCode = 255;
  for (const std::string_view item : split(use.value(), ',')) {
    const size_t dash = item.find('-');
    const uint32_t first = RANKD_TRY(parse_count(item.substr(0, dash), 1, kLargestCode, item));
    uint32_t last = first;
    if (dash != std::string_view::npos)
      last = RANKD_TRY(parse_count(item.substr(dash + 1), first, kLargestCode, item));
    for (uint32_t code = first; code <= last; ++code)
      use.spec().mutable_restarts()->add_final_codes(code);
  }
  return {};
}

Result<> check_restart_options(const v1::JobSpec& spec) {
  const v1::Restarts& restarts = spec.restarts();
  if (restarts.check().empty() && restarts.check_timeout_ms() != 0)
    return fail("--check-timeout is for --check");
  if (!spec.has_attempt() && (spec.placement().spares() > 0 || !restarts.final_codes().empty()))
    return fail("--spares and --no-retry-on are for a job that runs again; add --retries");
  return check_restarts(spec);
}

Result<> set_max_parallel(OptionUse& use) {
  use.run.sweep.max_parallel = RANKD_TRY(parse_count(use.value(), 1, UINT32_MAX));
  return {};
}

Result<> set_sweep_path(const OptionUse& use, std::string& path) {
  if (use.value().empty()) return fail("the path is empty");
  path = use.value();
  return {};
}

Result<> set_preset(OptionUse& use) {
  if (use.value() != "torch" && use.value() != "jax")
    return fail("\"{}\" is not torch or jax", use.value());
  use.spec().set_environment_preset(use.value() == "torch" ? v1::ENVIRONMENT_PRESET_TORCH
                                                           : v1::ENVIRONMENT_PRESET_JAX);
  use.spec().mutable_ending()->set_kill_on_bad_exit(true);
  return {};
}

Result<> add_preload_files(OptionUse& use) {
  for (const std::string_view path : split(use.value(), ',')) {
    if (path.empty()) return fail("a path is empty");
    use.run.preload.paths.emplace_back(path);
  }
  return {};
}

// A task without a size would take every core, and leave none for the next.
void default_to_one_rank(v1::JobSpec& spec) {
  const auto sets_size = [](const v1::Layout& layout) {
    const v1::Mapping& mapping = layout.mapping();
    return mapping.ranks_per_node() != 0 || mapping.ranks_per_object() != 0 ||
           mapping.order() == v1::Mapping::ORDER_SEQUENCE;
  };
  if (!spec.placement().ranks().empty() || sets_size(spec.placement().layout())) return;
  for (v1::App& app : *spec.mutable_apps()) {
    if (app.placement().size() == 0 && !sets_size(app.placement().layout()))
      app.mutable_placement()->set_size(1);
  }
}

// A bare name in --host has one slot for a job, but sets no limit for a sweep. In Hydra's dialects,
// a count is only the length of a host's turn.
std::map<std::string, uint32_t> find_counted_slots(std::span<const Segment> segments,
                                                   const v1::Placement& placement) {
  using enum OptionKey;
  const GivenOption* list = find_given(segments, kHosts);
  const bool is_given = list != nullptr || find_given(segments, kHostFile) != nullptr ||
                        find_given(segments, kMachineFile) != nullptr;
  if (!is_given || placement.dialect() != v1::DIALECT_OPENMPI || placement.oversubscribe())
    return {};
  std::map<std::string, uint32_t> slots;
  for (const v1::Host& host : placement.hosts()) slots[host.name()] += host.slots();
  std::erase_if(slots, [](const auto& host) { return host.second == 0; });
  if (list == nullptr) return slots;
  const HostEntries written = parse_host_option(list->values[0]).value_or(HostEntries());
  for (const v1::Host& host : written.hosts) {
    if (host.slots() == 0) slots.erase(host.name());
  }
  return slots;
}

Result<> check_single_job(const Invocation& run) {
  constexpr std::string_view kAdvice = "add --each, --array or --table";
  const SweepRequest& sweep = run.sweep;
  if (sweep.max_parallel != 0 || sweep.fail_fast || !sweep.journal.empty())
    return fail("--max-parallel, --fail-fast and --journal are for a sweep; {}", kAdvice);
  if (!sweep.task_directory.empty() || !sweep.template_folder.empty())
    return fail("--task-dir and --template are for a sweep; {}", kAdvice);
  if (!sweep.sizes.empty()) {
    return fail("{} {}: only a sweep has placeholders here; {}", sweep.sizes[0].spelling,
                sweep.sizes[0].text, kAdvice);
  }
  if (is_csv_report(run.reports.file)) {
    return fail(
        "a CSV report lists the tasks of a sweep; for a single job, end the name in .json, .xml or "
        ".html");
  }
  return {};
}

Result<> check_task_directory(const Invocation& run) {
  if (run.sweep.task_directory.empty()) {
    if (run.sweep.template_folder.empty()) return {};
    return fail(
        "--template fills each task's own directory; add --task-dir, such as runs/%{{task}}");
  }
  if (!run.preload.paths.empty())
    return fail(
        "--preload-files gives each task a working directory of its own; leave out --task-dir");
  for (const v1::App& app : run.spec.apps()) {
    if (!app.directory().empty())
      return fail("--task-dir and --wdir both name the working directory; give one of them");
  }
  return {};
}

}  // namespace

std::span<const OptionSpec> sweep_options() {
  static constexpr OptionSpec kRows[] = {
      {"--each",
       "FILE|-",
       "Run a task for each line, which is %{item}; %{task} counts from 0",
       [](OptionUse& use) { return choose_items(use, use.run.sweep.item_file); },
       {.summary = "Run a task for each line, which is %{item}"}},
      {"--array", "LIST", "Run a task for each number of a list such as 1-100,200-300:10",
       [](OptionUse& use) { return choose_items(use, use.run.sweep.array); }},
      {"--table", "FILE|-",
       "Run a task for each row of a CSV file; each column is a placeholder, such as %{name}",
       [](OptionUse& use) { return choose_items(use, use.run.sweep.table_file); }},
      {"--task-dir", "DIR", "Make this working directory for each task, such as runs/%{name}",
       [](OptionUse& use) { return set_sweep_path(use, use.run.sweep.task_directory); }},
      {"--template", "DIR",
       "Copy DIR into each task's directory, and replace the placeholders in its *.in files",
       [](OptionUse& use) { return set_sweep_path(use, use.run.sweep.template_folder); }},
      {"--max-parallel", "N", "Run at most N tasks at once (default: as many as fit)",
       set_max_parallel},
      {"--fail-fast", "", "Stop the sweep when a task has failed",
       [](OptionUse& use) { use.run.sweep.fail_fast = true; }},
      {"--journal",
       "FILE",
       "Record finished tasks in FILE, and skip those that have succeeded",
       [](OptionUse& use) { return set_sweep_path(use, use.run.sweep.journal); },
       {.summary = "Let a sweep resume where it stopped"}},
      {"--accept-changes", "",
       "Keep the journal's successes although the program or its options have changed",
       [](OptionUse& use) { use.run.sweep.accepts_changes = true; }},
      {"--retries",
       "N",
       "Run a task or a job that fails again, up to N times",
       set_retries,
       {.summary = "Run a failed job or task again, up to N times"}},
      {"--no-retry-on", "CODES", "Do not retry after these exit codes, such as 2,64-78",
       add_final_codes},
      {"--spares", "N", "Keep the last N hosts in reserve, to take the places of bad hosts",
       set_spares},
      {"--check", "COMMAND",
       "Run a shell command on each host before each attempt, and replace a host that fails it",
       set_check},
      {"--check-timeout", "TIME", "Fail a check that takes longer (default: 5m)",
       set_check_timeout},
      {"--name", "NAME", "Name the job, for rankctl",
       [](OptionUse& use) { use.spec().set_name(to_valid_utf8(use.value())); }},
      {"--job-label", "KEY=VALUE", "Label the job, for rankctl and the accounting file",
       [](OptionUse& use) { return add_label(use.value(), *use.spec().mutable_labels()); }},
      {"--env-preset", "torch|jax",
       "Set the variables that torchrun does or that JAX looks for, and stop when a rank fails",
       set_preset},
      {"--preload-binary --transfer", "", "Carry the program to each host",
       [](OptionUse& use) { use.run.preload.programs = true; }},
      {"--preload-files", "LIST",
       "Carry these files and folders to each host, and start among them", add_preload_files},
  };
  return kRows;
}

Result<> complete_sweep_options(std::span<const Segment> segments, Invocation& run) {
  v1::JobSpec& spec = run.spec;
  if (spec.detached() && (spec.has_task() || run.preload.programs || !run.preload.paths.empty()))
    return fail("a sweep and preloading need rankrun to stay; leave out --detach");
  RANKD_TRY(check_restart_options(spec));
  if (run.sweep.accepts_changes && run.sweep.journal.empty())
    return fail("--accept-changes is for a sweep's --journal");
  if (!spec.has_task()) return check_single_job(run);
  if (find_given(segments, OptionKey::kStdin) != nullptr || spec.streams().has_pty() ||
      spec.hold() != v1::HOLD_NONE)
    return fail("a sweep's tasks have no input and no debugger; run the one task by itself");
  if (!run.files.empty())
    return fail("a sweep's tasks would share those output files; use --output-dir");
  spec.mutable_streams()->clear_stdin_ranks();
  spec.set_attempt(0);
  default_to_one_rank(spec);
  run.sweep.slots = find_counted_slots(segments, spec.placement());
  return check_task_directory(run);
}

}  // namespace rankd
