#include "lib/cli/options/presets.h"

#include <algorithm>

#include "lib/base/os/process.h"

namespace rankd {
namespace {

// A script for torchrun asks the scheduler for one task on each host, with all of the host's cores,
// and torchrun then starts several ranks inside that task.
void divide_lone_tasks(v1::JobSpec& spec) {
  v1::Placement& placement = *spec.mutable_placement();
  const auto hosts = static_cast<uint32_t>(placement.grant_size());
  const auto is_lone_task = [](const v1::HostGrant& host) { return host.slots() == 1; };
  if (hosts == 0 || !std::ranges::all_of(placement.grant(), is_lone_task)) return;
  uint32_t size = 0;
  for (const v1::App& app : spec.apps()) size += app.placement().size();
  const uint32_t ranks =
      std::max(placement.layout().mapping().ranks_per_node(), (size + hosts - 1) / hosts);
  if (ranks <= 1) return;
  for (v1::HostGrant& host : *placement.mutable_grant()) {
    host.set_slots(ranks);
    host.set_cpus_per_slot(host.cpus_per_slot() / ranks);
  }
}

// torchrun gives a script to Python, unbuffered, whether or not the file is executable.
void run_scripts_with_python(const Environment& variables, v1::JobSpec& spec) {
  const std::string python(variables.get("PYTHON_EXEC").value_or("python3"));
  for (v1::App& app : *spec.mutable_apps()) {
    if (app.argv().empty() || !app.argv(0).ends_with(".py")) continue;
    std::vector<std::string> argv{python, "-u"};
    argv.insert(argv.end(), app.argv().begin(), app.argv().end());
    app.mutable_argv()->Assign(argv.begin(), argv.end());
  }
}

}  // namespace

void complete_for_preset(const Environment& variables, Invocation& run) {
  v1::JobSpec& spec = run.spec;
  if (spec.environment_preset() == v1::ENVIRONMENT_PRESET_NONE) return;
  divide_lone_tasks(spec);
  // --preload-binary would carry Python, and not the script.
  if (!run.preload.programs) run_scripts_with_python(variables, spec);
  if (spec.environment_preset() != v1::ENVIRONMENT_PRESET_TORCH) return;
  // Each attempt is a separate job, so only rankrun can give all attempts the same id.
  spec.add_environment("TORCHELASTIC_RUN_ID=" + random_hex(8));
  spec.add_environment(fmt::format("TORCHELASTIC_MAX_RESTARTS={}", run.retries));
}

}  // namespace rankd
