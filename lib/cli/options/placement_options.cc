#include "lib/cli/options/placement_options.h"

#include <sys/stat.h>

#include <algorithm>
#include <optional>
#include <set>

#include "lib/base/core/text.h"
#include "lib/base/sets/size_limits.h"
#include "lib/cli/options/launcher_profile.h"
#include "lib/cli/options/layout_options.h"
#include "lib/model/formats/host_file.h"
#include "lib/model/formats/rankfile.h"
#include "lib/model/formats/words.h"

namespace rankd {
namespace {

using Hosts = google::protobuf::RepeatedPtrField<v1::Host>;

bool same_file(const std::string& left, const std::string& right) {
  struct stat first{};
  struct stat second{};
  return stat(left.c_str(), &first) == 0 && stat(right.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

// Intel MPI's -f and -hosts give each host one turn of as many ranks as it has cores, whatever
// counts the list has.
void ignore_counts(std::vector<v1::Host>& hosts) {
  std::set<std::string> seen;
  std::erase_if(hosts, [&](const v1::Host& host) { return !seen.insert(host.name()).second; });
  for (v1::Host& host : hosts) host.clear_slots();
}

// Builds the request from the settings of every program.
class RequestReader {
 public:
  RequestReader(std::span<const std::vector<GivenOption>> per_app, const LaunchVariables& variables,
                SchedulerAllocation allocation, const LauncherProfile& profile, v1::JobSpec& spec)
      : variables_(variables),
        environment_(variables.environment),
        profile_(profile),
        spec_(spec),
        placement_(*spec.mutable_placement()),
        apps_(per_app.begin(), per_app.end()),
        job_(apps_.front()),
        allocation_(std::move(allocation)) {}

  Result<> read() {
    RANKD_TRY(job_.add_variables(variables_));
    RANKD_TRY(read_job_choices());
    placement_.mutable_grant()->Add(allocation_.hosts.begin(), allocation_.hosts.end());
    const LayoutRequest job = RANKD_TRY(read_layout(job_, environment_, placement_.dialect()));
    *placement_.mutable_layout() = job.layout;
    has_rankfile_ = job.map_by.is_rankfile;
    RANKD_TRY(read_oversubscribe(job_, job.map_by));
    RANKD_TRY(read_job_hosts());
    for (size_t app = 0; app < apps_.size(); ++app) RANKD_TRY(read_app(app));
    if (has_rankfile_) return read_rankfile(job.map_by.file);
    follow_scheduler_tasks();
    return {};
  }

  const Logins& logins() const { return logins_; }

 private:
  // Finds a job-wide option, which counts before whichever program it stands.
  const Setting* anywhere(OptionKey key) const {
    for (const PlacementSettings& app : apps_) {
      if (app.has(key)) return app.find(key);
    }
    return job_.find(key);
  }

  Result<> read_job_choices() {
    if (const Setting* dialect = anywhere(OptionKey::kDialect)) {
      placement_.set_dialect(RANKD_TRY(choose<v1::Dialect>(*dialect, 3,
                                                           {{"openmpi", v1::DIALECT_OPENMPI},
                                                            {"intel", v1::DIALECT_INTEL},
                                                            {"mpich", v1::DIALECT_MPICH}})));
    }
    if (const Setting* if_busy = anywhere(OptionKey::kIfBusy)) {
      placement_.set_if_busy(RANKD_TRY(choose<v1::IfBusy>(
          *if_busy, 3,
          {{"wait", v1::IF_BUSY_WAIT}, {"fail", v1::IF_BUSY_FAIL}, {"share", v1::IF_BUSY_SHARE}})));
    }
    if (const Setting* nic = anywhere(OptionKey::kNic)) {
      placement_.set_nic_choice(RANKD_TRY(choose<v1::NicChoice>(
          *nic, 2, {{"nearest", v1::NIC_CHOICE_NEAREST}, {"none", v1::NIC_CHOICE_NONE}})));
    }
    return {};
  }

  Result<> read_oversubscribe(const PlacementSettings& settings, const MapBy& map_by) {
    // An oversubscription modifier from a variable still applies if --map-by does not mention
    // oversubscription.
    if (map_by.oversubscribe) {
      placement_.set_oversubscribe(*map_by.oversubscribe);
    } else if (&settings == &job_) {
      const std::string policy = to_lower(
          variables_.find("PRTE_MCA_rmaps_default_mapping_policy").value_or(Setting()).value);
      placement_.set_oversubscribe(policy.contains(":oversubscribe"));
    }
    const Setting* setting = settings.find(OptionKey::kOversubscribe);
    if (setting == nullptr || (setting->from_variable && map_by.oversubscribe)) return {};
    placement_.set_oversubscribe(RANKD_TRY(within(setting->source, parse_switch(setting->value))));
    return {};
  }

  Result<> add_hosts(HostEntries entries, Hosts& hosts) {
    // Limit the entries of all lists after the first, which has its own limit. Thousands of
    // programs could each repeat a long list.
    constexpr size_t kMostFurtherEntries = 1 << 18;
    if (std::exchange(has_host_list_, true)) further_entries_ += entries.hosts.size();
    if (further_entries_ > kMostFurtherEntries) {
      return fail(
          "the programs' host lists have more than {} entries; give one list for the whole job",
          kMostFurtherEntries);
    }
    for (v1::Host& host : entries.hosts) hosts.Add(std::move(host));
    for (std::string& name : entries.excluded) placement_.add_excluded_hosts(std::move(name));
    return logins_.add_all(entries.logins);
  }

  // Hydra reads a bare name as one rank a turn. Intel's -machinefile also overrules -ppn.
  Result<> read_host_file(const Setting& setting, bool is_machine_file, v1::Layout& layout,
                          Hosts& hosts) {
    HostEntries entries = RANKD_TRY(
        parse_host_file(RANKD_TRY(within(setting.source, TextFile::read(setting.value)))));
    const bool is_intel = placement_.dialect() == v1::DIALECT_INTEL;
    if (is_intel && !is_machine_file) {
      ignore_counts(entries.hosts);
    } else if (placement_.dialect() != v1::DIALECT_OPENMPI) {
      if (is_intel) layout.mutable_mapping()->clear_ranks_per_node();
      for (v1::Host& host : entries.hosts) host.set_slots(std::max(host.slots(), 1U));
    } else if (const Setting* slots = job_.find(OptionKey::kDefaultSlots);
               slots != nullptr && profile_.obeys_default_slots && slots->value != "cores") {
      const uint32_t count = RANKD_TRY(count_of(job_, OptionKey::kDefaultSlots, kMaxRanksPerHost));
      for (v1::Host& host : entries.hosts) host.set_slots(host.slots() == 0 ? count : host.slots());
    }
    return add_hosts(std::move(entries), hosts);
  }

  static const Setting* host_file_of(const PlacementSettings& settings) {
    return settings.has(OptionKey::kMachineFile) ? settings.find(OptionKey::kMachineFile)
                                                 : settings.find(OptionKey::kHostFile);
  }

  Result<> read_job_hosts() {
    const Setting* file = host_file_of(job_);
    // With several host files, each belongs to its program.
    const auto has_other_file = [&](const PlacementSettings& app) {
      return host_file_of(app) != nullptr &&
             (file == nullptr || host_file_of(app)->value != file->value);
    };
    files_are_per_app_ = std::ranges::any_of(apps_, has_other_file);
    if (files_are_per_app_) return {};
    if (file == nullptr && anywhere(OptionKey::kHosts) == nullptr) {
      if (const Setting* list = job_.find(OptionKey::kDefaultHosts);
          list != nullptr && list->value != "none" && !placement_.within_parent()) {
        HostEntries entries = RANKD_TRY(within(list->source, parse_host_option(list->value)));
        count_bare_names(placement_.layout().mapping(), entries.hosts);
        return add_hosts(std::move(entries), *placement_.mutable_hosts());
      }
      file = job_.has(OptionKey::kDefaultHostFile) ? job_.find(OptionKey::kDefaultHostFile)
                                                   : job_.find(OptionKey::kHydraHostFile);
    }
    if (file == nullptr) return {};
    // A variable's host file was meant for the job that this one runs inside.
    if (file->from_variable && placement_.within_parent()) return {};
    // Open MPI uses its default host file only if no scheduler has named the hosts.
    const bool is_unused_default = file == job_.find(OptionKey::kDefaultHostFile) &&
                                   (file->value == "none" || !allocation_.hosts.empty());
    if (profile_.default_host_file_is_optional && is_unused_default) return {};
    return read_host_file(*file, job_.has(OptionKey::kMachineFile), *placement_.mutable_layout(),
                          *placement_.mutable_hosts());
  }

  // Sets the slots of the names in --host that have no count.
  void count_bare_names(const v1::Mapping& mapping, std::vector<v1::Host>& hosts) const {
    const bool filters = !placement_.hosts().empty() || !placement_.grant().empty();
    if (placement_.dialect() == v1::DIALECT_INTEL || filters) return;
    const bool says_more =
        has_rankfile_ || mapping.ranks_per_object() != 0 || !mapping.sequence().empty();
    if (placement_.dialect() == v1::DIALECT_OPENMPI && says_more) {
      std::set<std::string> seen;
      std::erase_if(hosts, [&](const v1::Host& host) {
        return host.slots() == 0 && !seen.insert(host.name()).second;
      });
      return;
    }
    for (v1::Host& host : hosts) {
      if (host.slots() == 0)
        host.set_slots(std::max({mapping.ranks_per_node(), mapping.block(), 1U}));
    }
  }

  Result<> read_app(size_t index) {
    const PlacementSettings& own = apps_[index];
    v1::App& app = *spec_.mutable_apps(static_cast<int>(index));
    v1::AppPlacement& placement = *app.mutable_placement();
    if (own.has(OptionKey::kSize))
      placement.set_size(RANKD_TRY(count_of(own, OptionKey::kSize, kMaxRanks)));

    v1::Layout layout = placement_.layout();
    const auto sets_pinning = [](std::string_view entry) {
      return entry.starts_with("I_MPI_PIN") || entry.starts_with("OMP_NUM_THREADS=");
    };
    if ((index > 0 && (own.shapes_layout() || own.has(OptionKey::kOversubscribe) ||
                       own.has(OptionKey::kRankfile))) ||
        std::ranges::any_of(app.environment(), sets_pinning)) {
      PlacementSettings settings = own;
      settings.inherit(job_);
      Environment environment = environment_;
      environment.put_all(app.environment());
      const LayoutRequest request =
          RANKD_TRY(read_layout(settings, environment, placement_.dialect()));
      if (request.map_by.is_rankfile && !has_rankfile_)
        return fail("a rankfile places the whole job; give it before the first program");
      RANKD_TRY(read_oversubscribe(own, request.map_by));
      layout = request.layout;
      if (!own.has(OptionKey::kRanksPerHost) && !own.has(OptionKey::kMapBy))
        layout.mutable_mapping()->set_ranks_per_node(
            placement_.layout().mapping().ranks_per_node());
    }
    if (const Setting* list = own.find(OptionKey::kHosts)) {
      HostEntries entries = RANKD_TRY(within(list->source, parse_host_option(list->value)));
      if (placement_.dialect() == v1::DIALECT_INTEL && list->source.contains("hosts"))
        ignore_counts(entries.hosts);
      count_bare_names(layout.mapping(), entries.hosts);
      // Hydra's -hosts is job-wide: the next program goes on where this one stopped.
      const bool is_job_wide =
          index == 0 && placement_.hosts().empty() &&
          std::ranges::none_of(std::span(apps_).subspan(1), [](const auto& other) {
            return other.has(OptionKey::kHosts) || host_file_of(other) != nullptr;
          });
      RANKD_TRY(add_hosts(std::move(entries),
                          is_job_wide ? *placement_.mutable_hosts() : *placement.mutable_hosts()));
    } else if (const Setting* file = host_file_of(own); file != nullptr && files_are_per_app_) {
      RANKD_TRY(read_host_file(*file, own.has(OptionKey::kMachineFile), layout,
                               *placement.mutable_hosts()));
    }
    if (layout.SerializeAsString() != placement_.layout().SerializeAsString())
      *placement.mutable_layout() = std::move(layout);
    return {};
  }

  // 0 if a program leaves its size open.
  uint32_t job_size() const {
    uint64_t size = 0;
    for (const v1::App& app : spec_.apps()) {
      if (app.placement().size() == 0) return 0;
      size += app.placement().size();
    }
    return static_cast<uint32_t>(std::min<uint64_t>(size, kMaxRanks));
  }

  Result<> read_rankfile(const std::string& path) {
    const bool is_from_lsf =
        same_file(path, std::string(environment_.get("LSB_RANK_HOSTFILE").value_or("")));
    const SlotNumbers numbers = is_from_lsf || job_.has(OptionKey::kPhysicalRankfile)
                                    ? SlotNumbers::kOsCpus
                                    : SlotNumbers::kLogicalCores;
    Rankfile file = RANKD_TRY(parse_rankfile(RANKD_TRY(TextFile::read(path)), numbers, job_size()));
    for (v1::RankPlace& place : file.places) placement_.mutable_ranks()->Add(std::move(place));
    RANKD_TRY(logins_.add_all(file.logins));
    if (!is_from_lsf) return {};
    // LSF may give several tasks one package, and its rankfile leaves out the memory columns.
    placement_.set_oversubscribe(true);
    for (size_t rank = 0;
         rank < allocation_.tasks.size() && std::cmp_less(rank, placement_.ranks_size()); ++rank) {
      const v1::RankPlace& task = allocation_.tasks[rank];
      v1::RankPlace& place = *placement_.mutable_ranks(static_cast<int>(rank));
      if (task.host() != place.host() || task.cpus() != place.cpus()) continue;
      place.set_mems(task.mems());
      place.set_mem_policy(task.mem_policy());
    }
    return {};
  }

  // Whether the job's host list is only the scheduler's own, as with -f $LSB_DJOB_HOSTFILE.
  bool lists_the_tasks() const {
    size_t task = 0;
    for (const v1::Host& host : placement_.hosts()) {
      for (uint32_t slot = 0; slot < std::max(host.slots(), 1U); ++slot, ++task) {
        if (task == allocation_.tasks.size() || allocation_.tasks[task].host() != host.name())
          return false;
      }
    }
    return placement_.hosts().empty() || task == allocation_.tasks.size();
  }

  // Uses the places that the scheduler chose for its tasks, unless an option places the ranks
  // differently.
  void follow_scheduler_tasks() {
    const std::vector<v1::RankPlace>& tasks = allocation_.tasks;
    if (tasks.empty()) return;
    v1::Layout asked = placement_.layout();
    asked.clear_mem_policy();
    asked.clear_gpus_per_rank();
    asked.clear_ranks_per_gpu();
    if (asked.mapping().ByteSizeLong() == 0) asked.clear_mapping();
    const bool apps_choose = std::ranges::any_of(spec_.apps(), [](const v1::App& app) {
      return app.placement().has_layout() || !app.placement().hosts().empty();
    });
    if (asked.ByteSizeLong() == 0 && !apps_choose && lists_the_tasks() &&
        placement_.excluded_hosts().empty() && job_size() <= tasks.size()) {
      placement_.mutable_ranks()->Add(tasks.begin(), tasks.end());
      placement_.set_oversubscribe(true);
    } else if (!placement_.layout().has_mem_policy() &&
               tasks.front().mem_policy() != v1::MEMORY_POLICY_NONE) {
      placement_.mutable_layout()->set_mem_policy(tasks.front().mem_policy());
    }
  }

  const LaunchVariables& variables_;
  const Environment& environment_;
  const LauncherProfile& profile_;
  v1::JobSpec& spec_;
  v1::Placement& placement_;
  const std::vector<PlacementSettings> apps_;
  // The first program's settings, and the variables.
  PlacementSettings job_;
  SchedulerAllocation allocation_;
  Logins logins_;
  bool has_host_list_ = false;
  size_t further_entries_ = 0;
  bool has_rankfile_ = false;
  bool files_are_per_app_ = false;
};

}  // namespace

Result<Logins> apply_placement_options(std::span<const std::vector<GivenOption>> per_app,
                                       const LaunchVariables& variables,
                                       SchedulerAllocation allocation,
                                       const LauncherProfile& profile, v1::JobSpec& spec) {
  if (per_app.empty() || std::cmp_not_equal(per_app.size(), spec.apps_size()))
    return fail("the job has no program");
  RequestReader reader(per_app, variables, std::move(allocation), profile, spec);
  RANKD_TRY(reader.read());
  return reader.logins();
}

}  // namespace rankd
