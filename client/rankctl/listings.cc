#include "client/rankctl/listings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <vector>

#include "client/rankctl/json_listing.h"
#include "client/rankctl/sweep_ranks.h"
#include "lib/base/core/text.h"
#include "lib/base/sets/host_list.h"
#include "lib/base/sets/id_set.h"
#include "lib/model/job/labels.h"
#include "lib/net/certs/tls_identity.h"
#include "lib/report/table.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr int64_t kNsPerSecond = 1'000'000'000;
constexpr double kGibibyte = 1 << 30;
// The kinds of limit that a node can enforce: CPUs, memory, processes and GPUs.
constexpr int kEnforcedKinds = 4;

std::string node_state(const v1::Node& node) {
  return enum_word(v1::NodeState_Name(node.state()), "NODE_STATE_");
}

Result<CpuSet> read_free_cpus(const v1::Node& node) {
  CpuSet cpus = RANKD_TRY(CpuSet::parse(node.cpus()));
  for (const v1::Holding& holding : node.holdings())
    cpus -= RANKD_TRY(CpuSet::parse(holding.cpus()));
  return cpus;
}

std::string free_cpus(const v1::Node& node) {
  const Result<CpuSet> cpus = read_free_cpus(node);
  return cpus ? cpus->to_string() : cpus.error().message;
}

uint64_t free_memory(const v1::Node& node) {
  return node.memory_bytes() - std::min(node.memory_bytes(), node.held_memory_bytes());
}

void add_expiry(Markup& json, std::string_view name, int64_t expiry_ns) {
  if (expiry_ns != 0) json.text(name, utc_time(expiry_ns, 6));
}

void describe_node(Markup& json, const v1::Node& node) {
  json.text("name", node.name());
  json.text("state", node_state(node));
  json.flag("drained", node.drained());
  if (node.drained()) json.text("drain_reason", node.drain_reason());
  json.number("cores", node.cores());
  json.text("cpus", node.cpus());
  json.text("free_cpus", free_cpus(node));
  json.text("gpus", node.gpus());
  json.number("memory_bytes", static_cast<int64_t>(node.memory_bytes()));
  json.number("free_memory_bytes", static_cast<int64_t>(free_memory(node)));
  json.text("version", node.version());
  json.flag("checking", node.checking());
  json.begin_list("unenforced");
  for (const std::string& kind : node.unenforced()) json.text("", kind);
  json.end();
  add_expiry(json, "certificate_expires", node.certificate_expiry_ns());
  json.begin_list("held");
  for (const v1::Holding& holding : node.holdings()) {
    json.begin_object("");
    json.text("holder", holding.holder());
    if (holding.job() != 0) json.text("job", std::to_string(holding.job()));
    if (holding.allocation() != 0) json.text("allocation", std::to_string(holding.allocation()));
    json.text("cpus", holding.cpus());
    json.text("gpus", holding.gpus());
    if (holding.memory_bytes() != 0)
      json.number("memory_bytes", static_cast<int64_t>(holding.memory_bytes()));
    if (holding.shared()) json.flag("shared", true);
    json.end();
  }
  json.end();
}

TableRow node_row(const v1::Node& node) {
  std::string notes;
  const auto note = [&](const std::string& text) { notes += (notes.empty() ? "" : "; ") + text; };
  for (const v1::Holding& holding : node.holdings()) {
    note(fmt::format("{}: {}cpus {}{}{}", holding.holder(), holding.shared() ? "shares " : "",
                     holding.cpus(), holding.gpus().empty() ? "" : " gpus ", holding.gpus()));
  }
  if (node.drained() && !node.drain_reason().empty()) note("drained: " + node.drain_reason());
  if (node.unenforced_size() == kEnforcedKinds) {
    note("no cgroup confines its jobs");
  } else if (!node.unenforced().empty()) {
    note(fmt::format("no cgroup limits its jobs' {}", fmt::join(node.unenforced(), ", ")));
  }
  if (is_due_for_renewal(node.certificate_expiry_ns())) {
    note("its certificate " + describe_expiry(node.certificate_expiry_ns()));
  }
  return {
      node.name(),
      node_state(node) + (node.drained() ? ",drained" : "") + (node.checking() ? ",checking" : ""),
      std::to_string(node.cores()),
      node.cpus(),
      free_cpus(node),
      node.gpus(),
      node.memory_bytes() == 0
          ? ""
          : fmt::format("{:.1f}/{:.1f}G", static_cast<double>(free_memory(node)) / kGibibyte,
                        static_cast<double>(node.memory_bytes()) / kGibibyte),
      node.version(),
      notes};
}

// The keys are users' text, so they are values here and not the names of fields.
void add_labels(Markup& json, const Labels& labels) {
  json.begin_list("labels");
  for (const auto& [key, value] :
       std::map<std::string, std::string>(labels.begin(), labels.end())) {
    json.begin_object("");
    json.text("key", key);
    json.text("value", value);
    json.end();
  }
  json.end();
}

void describe_allocation(Markup& json, const v1::Allocation& allocation) {
  json.text("allocation", std::to_string(allocation.id()));
  json.text("user", allocation.user());
  add_expiry(json, "expires", allocation.expiry_ns());
  add_labels(json, allocation.labels());
  json.begin_list("hosts");
  for (const v1::Allocation::Host& host : allocation.hosts()) {
    json.begin_object("");
    json.text("name", host.name());
    json.text("cpus", host.cpus());
    json.text("mems", host.mems());
    json.text("gpus", host.gpus());
    if (host.memory_bytes() != 0)
      json.number("memory_bytes", static_cast<int64_t>(host.memory_bytes()));
    json.end();
  }
  json.end();
}

// Adds one row for each set of hosts that have the same CPUs and GPUs.
void add_allocation_rows(const v1::Allocation& allocation, int64_t now_ns,
                         std::vector<TableRow>& rows) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> alike;
  for (const v1::Allocation::Host& host : allocation.hosts())
    alike[{host.cpus(), host.gpus()}].push_back(host.name());
  std::string labels;
  for (const auto& [key, value] :
       std::map<std::string, std::string>(allocation.labels().begin(), allocation.labels().end()))
    labels += fmt::format("{}{}={}", labels.empty() ? "" : " ", key, value);
  const int64_t left_s = std::max<int64_t>(allocation.expiry_ns() - now_ns, 0) / kNsPerSecond;
  for (const auto& [has, hosts] : alike) {
    rows.push_back({std::to_string(allocation.id()), allocation.user(), compress_host_list(hosts),
                    has.first, has.second,
                    allocation.expiry_ns() == 0 ? "" : fmt::format("{}s", left_s), labels});
  }
}

void describe_job(Markup& json, const v1::JobSummary& job) {
  json.text("job", std::to_string(job.job()));
  json.text("state", state_word(job.state()));
  json.text("user", job.user());
  json.number("uid", job.uid());
  if (!job.name().empty()) json.text("name", job.name());
  json.text("program", job.program());
  if (job.has_task()) {
    json.text("sweep", std::to_string(job.task().sweep()));
    add_task(json, job.task());
  }
  if (job.parent() != 0) json.text("parent", std::to_string(job.parent()));
  json.number("size", job.size());
  json.text("hosts", job.hosts());
  json.flag("detached", job.detached());
  for (const auto& [name, time_ns] :
       {std::pair{"submitted", job.submitted_ns()}, std::pair{"started", job.started_ns()},
        std::pair{"ended", job.ended_ns()}}) {
    if (time_ns != 0) json.text(name, utc_time(time_ns, 6));
  }
  if (job.state() == v1::JOB_STATE_WAITING) json.text("waiting_for", job.waiting_for());
  if (job.has_exit_code()) {
    json.number("exit_code", job.exit_code());
  } else {
    json.null("exit_code");
  }
  if (job.unknown_end()) json.flag("unknown_end", true);
  if (job.allocation() != 0) json.text("allocation", std::to_string(job.allocation()));
  if (!job.labels().empty()) add_labels(json, job.labels());
}

std::string run_time(const v1::JobSummary& job, int64_t now_ns) {
  if (job.started_ns() == 0 || job.unknown_end()) return "";
  const int64_t end_ns = job.ended_ns() != 0 ? job.ended_ns() : now_ns;
  const int64_t seconds = std::max<int64_t>(0, end_ns - job.started_ns()) / kNsPerSecond;
  return fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

std::string name_task_of(const v1::JobSummary& job) {
  if (!job.has_task()) return "";
  const v1::Task& task = job.task();
  return fmt::format(" (task {} of sweep {}{}{})", task.index(), task.sweep(),
                     task.item().empty() ? "" : ": ", shorten_item(task.item()));
}

TableRow job_row(const v1::JobSummary& job, int64_t now_ns) {
  const bool waits = job.state() == v1::JOB_STATE_WAITING && !job.waiting_for().empty();
  return {std::to_string(job.job()),
          job.user().empty() ? std::to_string(job.uid()) : job.user(),
          job.unknown_end() ? "unknown" : state_word(job.state()),
          job.has_exit_code() && !job.unknown_end() ? std::to_string(job.exit_code()) : "",
          job.size() != 0 ? std::to_string(job.size()) : "",
          run_time(job, now_ns),
          job.hosts(),
          job.program() + (job.name().empty() ? "" : " [" + job.name() + "]") + name_task_of(job) +
              (waits ? fmt::format(" ({})", job.waiting_for()) : "")};
}

// A certificate may outlast what 64 bits of nanoseconds can hold.
std::string expiry_date(const CertificateFolder::Entry& entry) {
  const std::string time =
      utc_time(std::min(entry.expiry, INT64_MAX / kNsPerSecond) * kNsPerSecond, 1);
  return time.substr(0, time.find('T'));
}

void describe_certificate(Markup& json, const CertificateFolder::Entry& entry) {
  json.text("role", entry.role);
  json.text("name", entry.name);
  json.text("expires", expiry_date(entry));
  json.text("folder", entry.folder);
}

}  // namespace

std::string list_nodes(const v1::ListNodesResponse& cluster, ListingFormat format) {
  const int64_t expiry_ns = cluster.controller_certificate_expiry_ns();
  if (format == ListingFormat::kJson) {
    return to_json("nodes", cluster.nodes(), describe_node, [&](Markup& json) {
      add_expiry(json, "controller_certificate_expires", expiry_ns);
    });
  }
  std::vector<TableRow> rows{
      {"NODE", "STATE", "CORES", "CPUS", "FREE", "GPUS", "MEMORY", "VERSION", "HELD"}};
  for (const v1::Node& node : cluster.nodes()) rows.push_back(node_row(node));
  // Put the warning in the heading, because scripts read every later line as a node.
  if (is_due_for_renewal(expiry_ns)) {
    rows[0].back() += fmt::format(" (the controller's certificate {})", describe_expiry(expiry_ns));
  }
  return tabulate(std::move(rows));
}

std::string list_jobs(std::span<const v1::JobSummary> jobs, int64_t now_ns, ListingFormat format) {
  if (format == ListingFormat::kJson) return to_json("jobs", jobs, describe_job);
  std::vector<TableRow> rows{{"JOB", "USER", "STATE", "EXIT", "RANKS", "TIME", "HOSTS", "PROGRAM"}};
  for (const v1::JobSummary& job : jobs) rows.push_back(job_row(job, now_ns));
  return tabulate(std::move(rows));
}

std::string list_allocations(std::span<const v1::Allocation> allocations, int64_t now_ns,
                             ListingFormat format) {
  if (format == ListingFormat::kJson)
    return to_json("allocations", allocations, describe_allocation);
  std::vector<TableRow> rows{{"ALLOCATION", "USER", "HOSTS", "CPUS", "GPUS", "LEASE", "LABELS"}};
  for (const v1::Allocation& allocation : allocations)
    add_allocation_rows(allocation, now_ns, rows);
  return tabulate(std::move(rows));
}

std::string list_certificates(std::span<const CertificateFolder::Entry> entries,
                              ListingFormat format) {
  if (format == ListingFormat::kJson) return to_json("certificates", entries, describe_certificate);
  std::vector<TableRow> rows{{"ROLE", "NAME", "EXPIRES", "FOLDER"}};
  for (const CertificateFolder::Entry& entry : entries) {
    rows.push_back({entry.role, entry.name, expiry_date(entry), entry.folder});
  }
  return tabulate(std::move(rows));
}

}  // namespace rankd
