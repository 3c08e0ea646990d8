#include "lib/service/config/config.h"

#include <arpa/inet.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <filesystem>
#include <ranges>
#include <sstream>
#include <variant>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/os/spawn.h"
#include "lib/service/config/toml_nesting.h"

namespace rankd {
namespace {

constexpr size_t kMaxConfigBytes = 1 << 20;
constexpr std::string_view kTlsTable = "tls";
constexpr std::string_view kLimitsTable = "limits";

// The kinds of value. Each points at the member that it fills.
struct Flag {
  bool* value;
};
struct Count {
  int64_t* value;
  int64_t most;
};
struct Seconds {
  int64_t* milliseconds;
};
struct Text {
  std::string* value;
  bool (*accepts)(std::string_view);
  std::string_view wanted;
  bool may_be_empty = false;
};
struct Path {
  std::string* value;
  bool may_be_empty = false;
};
struct LimitNames {
  std::vector<std::string>* value;
};
struct Addresses {
  std::vector<std::string>* value;
};
struct Limit {
  std::optional<int64_t>* value;
  int64_t least = 0;
  int64_t most = INT32_MAX;
};
struct LimitTables {
  LimitsConfig* value;
};

struct Setting {
  std::string_view key;
  std::variant<Flag, Count, Seconds, Text, Path, LimitNames, Addresses, Limit, LimitTables> slot;
};
using Settings = std::vector<Setting>;

// The keys that a running daemon can take a new value for. Any other needs a restart.
constexpr auto kReloadedKeys = std::to_array<std::string_view>(
    {"log_level", "tls.authority", "tls.certificate", "tls.key",
     // rankctld's.
     "allow_root", "allocations_only", "limits", "history_days", "history_jobs", "history_events",
     "accounting_file",
     // rankd's.
     "spool_limit_bytes", "spool_user_limit_bytes", "spool_total_limit_bytes", "spool_days",
     "propagate_limits", "prolog", "prolog_timeout_seconds", "epilog", "epilog_timeout_seconds",
     "health_check", "health_check_timeout_seconds", "health_check_interval_seconds"});

// Small enough that nobody's conversion to nanoseconds overflows.
constexpr int64_t kMostDays = 36'500;
// Small enough that sums over all nodes do not overflow.
constexpr int64_t kMostBytes = int64_t{1} << 56;

bool is_listen_address(std::string_view text) { return parse_address(text).has_value(); }

bool is_peer_address(std::string_view text) {
  return parse_address(text).value_or(Address()).port != 0;
}

bool is_plain_text(std::string_view text) { return !text.contains('\0'); }

bool is_log_level(std::string_view text) {
  return text == "debug" || text == "info" || text == "warning" || text == "error";
}

constexpr std::string_view kAddressWanted = R"(an address such as "head:7460" or "[::]:7460")";

Settings with_shared_settings(Settings settings, auto& config) {
  settings.insert(settings.end(),
                  {{"state_dir", Path{&config.state_dir}},
                   {"personal", Flag{&config.personal}},
                   {"listen", Text{&config.listen, is_listen_address, kAddressWanted}},
                   {"log_level", Text{&config.log_level, is_log_level,
                                      R"("debug", "info", "warning" or "error")"}},
                   {"tls.authority", Path{&config.tls.authority}},
                   {"tls.certificate", Path{&config.tls.certificate}},
                   {"tls.key", Path{&config.tls.key}}});
  return settings;
}

Settings settings_of(ControllerConfig& config) {
  return with_shared_settings(
      {{"allow_root", Flag{&config.allow_root}},
       {"silence_limit_seconds", Seconds{&config.silence_limit_ms}},
       {"history_days", Count{&config.history_days, kMostDays}},
       {"history_jobs", Count{&config.history_jobs, INT64_MAX}},
       {"metrics_listen", Text{&config.metrics_listen, is_listen_address, kAddressWanted, true}},
       {"history_events", Count{&config.history_events, INT64_MAX}},
       {"database", Text{&config.database, is_plain_text, "a connection string in quotes", true}},
       {"takeover_seconds", Seconds{&config.takeover_ms}},
       {"allocations_only", Flag{&config.allocations_only}},
       {"accounting_file", Path{&config.accounting_file, true}},
       {kLimitsTable, LimitTables{&config.limits}}},
      config);
}

Settings settings_of(Limits& limits) {
  return {{"cores", Limit{&limits.cores}},
          {"gpus", Limit{&limits.gpus}},
          {"memory_bytes", Limit{&limits.memory_bytes, 0, kMostBytes}},
          {"running_jobs", Limit{&limits.running_jobs}},
          {"waiting_jobs", Limit{&limits.waiting_jobs}},
          {"time_seconds", Limit{&limits.time_seconds, 1}}};
}

Settings settings_of(NodeConfig& config) {
  return with_shared_settings(
      {{"name", Text{&config.name, is_node_name,
                     "a name of letters, digits, '.', '-' and '_', or an IPv6 address"}},
       {"controller", Addresses{&config.controllers}},
       {"advertise", Text{&config.advertise, is_address_host,
                          R"(a host with no port, such as "n1-ib" or "[fd00::1]")", true}},
       {"socket", Path{&config.socket}},
       {"offer_cores", Flag{&config.offer_cores}},
       {"simulated", Flag{&config.simulated}},
       {"topology", Path{&config.topology, true}},
       {"cgroup", Path{&config.cgroup, true}},
       {"memory_bytes", Limit{&config.memory_bytes, 1, kMostBytes}},
       {"memory_per_core_bytes", Limit{&config.memory_per_core_bytes, 0, kMostBytes}},
       {"processes_per_core", Limit{&config.processes_per_core, 1}},
       {"spool_limit_bytes", Count{&config.spool_limit_bytes, INT64_MAX}},
       {"spool_user_limit_bytes", Limit{&config.spool_user_limit_bytes, 1, kMostBytes}},
       {"spool_total_limit_bytes", Limit{&config.spool_total_limit_bytes, 1, kMostBytes}},
       {"spool_days", Count{&config.spool_days, kMostDays}},
       {"propagate_limits", LimitNames{&config.propagate_limits}},
       {"prolog", Path{&config.prolog.path, true}},
       {"prolog_timeout_seconds", Seconds{&config.prolog.timeout_ms}},
       {"epilog", Path{&config.epilog.path, true}},
       {"epilog_timeout_seconds", Seconds{&config.epilog.timeout_ms}},
       {"health_check", Path{&config.health_check.path, true}},
       {"health_check_timeout_seconds", Seconds{&config.health_check.timeout_ms}},
       {"health_check_interval_seconds", Seconds{&config.health_check_interval_ms}},
       {"pam_service", Text{&config.pam_service, is_valid_name,
                            R"(the name of a file in /etc/pam.d, such as "rankd")", true}}},
      config);
}

// Stores one value. A failure's message is what the value should have been.
struct ValueReader {
  const toml::node& node;
  const std::filesystem::path& folder;

  Result<> operator()(const Flag& flag) const {
    if (!node.is_boolean()) return fail("true or false");
    *flag.value = node.as_boolean()->get();
    return {};
  }
  Result<> operator()(const Count& count) const {
    const int64_t number = node.value_exact<int64_t>().value_or(0);
    if (number < 1) return fail("a whole number above 0");
    if (number > count.most) return fail("at most {}", count.most);
    *count.value = number;
    return {};
  }
  Result<> operator()(const Seconds& seconds) const {
    const double number = node.is_number() ? node.value_or(0.0) : 0.0;
    if (std::isnan(number) || number < 0.1 || number > 1e6) {
      return fail("a number of seconds from 0.1 to 1000000");
    }
    *seconds.milliseconds = std::llround(number * 1000);
    return {};
  }
  Result<> operator()(const Text& text) const {
    const auto value = node.value_exact<std::string>();
    if (!value || (value->empty() ? !text.may_be_empty : !text.accepts(*value))) {
      return fail("{}", text.wanted);
    }
    *text.value = *value;
    return {};
  }
  Result<> operator()(const Path& path) const {
    const auto value = node.value_exact<std::string>();
    if (!value || value->contains('\0') || (value->empty() && !path.may_be_empty)) {
      return fail("a path in quotes");
    }
    *path.value = value->empty() ? "" : (folder / *value).string();
    return {};
  }
  Result<> operator()(const LimitNames& names) const {
    const auto known = std::views::keys(inherited_limits());
    const auto is_known = [&](const toml::node& entry) {
      return std::ranges::count(known, entry.value_or(std::string_view())) > 0;
    };
    if (!node.is_array() || !std::ranges::all_of(*node.as_array(), is_known)) {
      return fail(R"(a list such as ["core", "stack"], out of {})", fmt::join(known, ", "));
    }
    names.value->clear();
    for (const toml::node& entry : *node.as_array()) {
      names.value->push_back(entry.as_string()->get());
    }
    return {};
  }
  Result<> operator()(const Addresses& addresses) const {
    const toml::array entries = node.is_array() ? *node.as_array() : toml::array(node.value_or(""));
    addresses.value->clear();
    for (const toml::node& entry : entries) addresses.value->push_back(entry.value_or(""));
    if (std::ranges::all_of(*addresses.value, is_peer_address)) return {};
    return fail("{}, or a list of them", kAddressWanted);
  }
  Result<> operator()(const Limit& limit) const {
    *limit.value = node.value_exact<int64_t>();
    if (limit.value->value_or(-1) >= limit.least && **limit.value <= limit.most) return {};
    return fail("a whole number from {} to {}", limit.least, limit.most);
  }
  Result<> operator()(const LimitTables& /*tables*/) const { return fail("a table"); }
};

bool takes_no_quotes(const decltype(Setting::slot)& slot) {
  return std::holds_alternative<Flag>(slot) || std::holds_alternative<Count>(slot) ||
         std::holds_alternative<Seconds>(slot) || std::holds_alternative<Limit>(slot);
}

std::string place_of(const std::filesystem::path& file, const toml::key& name) {
  return fmt::format("{}:{}", file.string(), name.source().begin.line);
}

Result<> read_limits(const std::filesystem::path& file, const toml::table& table,
                     LimitsConfig& limits);

// `settings` has the keys without `prefix`, unless they are those of the whole file.
Result<> read_table(const std::filesystem::path& file, const toml::table& table,
                    std::string_view prefix, const Settings& settings) {
  const std::filesystem::path folder = file.parent_path();
  const bool is_limit = prefix.starts_with(kLimitsTable);
  for (const auto& [name, node] : table) {
    const std::string key = fmt::format("{}{}", prefix, name.str());
    const std::string place = place_of(file, name);
    if (key == kTlsTable) {
      if (!node.is_table()) return fail("{}: {} must be a table", place, key);
      RANKD_TRY(read_table(file, *node.as_table(), key + ".", settings));
      continue;
    }
    const auto setting = std::ranges::find(settings, is_limit ? name.str() : key, &Setting::key);
    if (setting == settings.end() && is_limit) {
      return fail("{}: unknown key \"{}\"; a limit is one of {}", place, key,
                  fmt::join(std::views::transform(settings, &Setting::key), ", "));
    }
    if (setting == settings.end()) {
      const bool misplaced = std::ranges::count(settings, name.str(), &Setting::key) > 0;
      return fail("{}: unknown key \"{}\"{}", place, key,
                  misplaced ? "; move the line above [tls]" : "");
    }
    if (const auto* tables = std::get_if<LimitTables>(&setting->slot);
        tables != nullptr && node.is_table()) {
      RANKD_TRY(read_limits(file, *node.as_table(), *tables->value));
    } else if (const Result<> read = std::visit(ValueReader{node, folder}, setting->slot); !read) {
      const bool is_quoted = node.is_string() && takes_no_quotes(setting->slot);
      return fail("{}: {} must be {}{}", place, key, read.error().message,
                  is_quoted ? ", without quotes" : "");
    }
  }
  return {};
}

Result<> read_limits(const std::filesystem::path& file, const toml::table& table,
                     LimitsConfig& limits) {
  const auto misplaced = [&](const toml::key& name) {
    return fail(
        "{}: limits belong under [limits.each_user], [limits.user.NAME] or [limits.group.NAME]",
        place_of(file, name));
  };
  for (const auto& [kind, node] : table) {
    if (!node.is_table()) return misplaced(kind);
    if (kind == "each_user") {
      RANKD_TRY(
          read_table(file, *node.as_table(), "limits.each_user.", settings_of(limits.each_user)));
      continue;
    }
    if (kind != "user" && kind != "group") return misplaced(kind);
    for (const auto& [name, own] : *node.as_table()) {
      if (!own.is_table()) return misplaced(name);
      Limits& named = (kind == "user" ? limits.users : limits.groups)[std::string(name.str())];
      RANKD_TRY(read_table(file, *own.as_table(),
                           fmt::format("limits.{}.{}.", kind.str(), name.str()),
                           settings_of(named)));
    }
  }
  return {};
}

Result<> read_settings(const std::string& path, const Settings& settings) {
  const std::string text = RANKD_TRY(read_file(path, kMaxConfigBytes));
  if (const std::optional<size_t> line = find_deep_nesting(text)) {
    return fail("{0}:{1}: a key may have at most {2} parts, and values may nest at most {2} deep",
                path, *line, kMostTomlNesting);
  }
  try {
    return read_table(std::filesystem::absolute(path), toml::parse(text), "", settings);
  } catch (const toml::parse_error& error) {
    return fail("{}:{}: {}", path, error.source().begin.line, error.description());
  }
}

struct ValueWriter {
  std::ostream& out;

  void operator()(const Seconds& seconds) const {
    out << fmt::format("{}", static_cast<double>(*seconds.milliseconds) / 1000);
  }
  void operator()(const LimitNames& names) const { out << fmt::format("{}", *names.value); }
  void operator()(const Addresses& addresses) const {
    const std::vector<std::string>& all = *addresses.value;
    out << (all.size() == 1 ? fmt::format("\"{}\"", all.front()) : fmt::format("{}", all));
  }
  void operator()(const Limit& limit) const { out << limit.value->value_or(0); }
  void operator()(const LimitTables& tables) const {
    toml::table all{{"each_user", to_table(tables.value->each_user)}};
    for (auto& [kind, named] :
         {std::pair{"user", &tables.value->users}, {"group", &tables.value->groups}}) {
      toml::table of_kind;
      for (auto& [name, limits] : *named) of_kind.insert(name, to_table(limits));
      all.insert(kind, of_kind);
    }
    all.is_inline(true);
    out << all;
  }
  void operator()(const auto& slot) const { out << toml::value(*slot.value); }

  static toml::table to_table(Limits& limits) {
    toml::table table;
    for (const Setting& setting : settings_of(limits)) {
      if (const auto value = *std::get<Limit>(setting.slot).value)
        table.insert(setting.key, *value);
    }
    return table;
  }
};

std::string write_line(const Setting& setting) {
  std::ostringstream out;
  out << setting.key << " = ";
  std::visit(ValueWriter{out}, setting.slot);
  return out.str() + '\n';
}

template <typename Config>
std::string write_settings(Config config) {
  Config defaults;
  const Settings usual = settings_of(defaults);
  std::string text;
  for (size_t at = 0; const Setting& setting : settings_of(config)) {
    const std::string line = write_line(setting);
    if (line != write_line(usual[at++])) text += line;
  }
  return text;
}

void copy_value(const Seconds& from, const Seconds& to) { *to.milliseconds = *from.milliseconds; }
void copy_value(const auto& from, const auto& to) { *to.value = *from.value; }

ConfigChanges adopt_settings(const Settings& running, const Settings& fresh) {
  ConfigChanges changes;
  for (size_t at = 0; at < running.size(); ++at) {
    if (write_line(running[at]) == write_line(fresh[at])) continue;
    const std::string_view key = running[at].key;
    if (std::ranges::count(kReloadedKeys, key) == 0) {
      changes.need_restart.push_back(key);
      continue;
    }
    std::visit(
        [&]<typename Slot>(const Slot& to) { copy_value(std::get<Slot>(fresh[at].slot), to); },
        running[at].slot);
    changes.adopted.push_back(key);
  }
  return changes;
}

}  // namespace

Result<ControllerConfig> load_controller_config(const std::string& path) {
  ControllerConfig config;
  RANKD_TRY(read_settings(path, settings_of(config)));
  config.file = std::filesystem::absolute(path);
  return config;
}

Result<NodeConfig> load_node_config(const std::string& path) {
  NodeConfig config;
  config.name = host_name();
  config.name.resize(std::min(config.name.find('.'), config.name.size()));
  RANKD_TRY(read_settings(path, settings_of(config)));
  config.file = std::filesystem::absolute(path);
  if (config.controllers.empty()) {
    return fail("{}: no controller is set; add a line such as controller = \"head:7460\"", path);
  }
  return config;
}

ConfigChanges adopt_changes(ControllerConfig& running, ControllerConfig fresh) {
  return adopt_settings(settings_of(running), settings_of(fresh));
}

ConfigChanges adopt_changes(NodeConfig& running, NodeConfig fresh) {
  return adopt_settings(settings_of(running), settings_of(fresh));
}

std::string to_toml(const ControllerConfig& config) { return write_settings(config); }

std::string to_toml(const NodeConfig& config) { return write_settings(config); }

}  // namespace rankd
