#include "daemon/controller/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <future>

#include "lib/base/core/time.h"
#include "lib/controller/logic/accounts.h"
#include "lib/service/config/config.h"

namespace rankd {
namespace {

using prometheus::MetricFamily;

constexpr std::array kResults{"succeeded", "failed",        "timeout", "cancelled",
                              "abandoned", "runtime_error", "unknown"};

// One gauge for each state. An empty state gives a gauge without a label.
MetricFamily gauges(const char* name, const char* help,
                    std::initializer_list<std::pair<std::string_view, size_t>> counts) {
  MetricFamily family{name, help, prometheus::MetricType::Gauge};
  for (const auto& [state, count] : counts) {
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    if (!state.empty()) metric.label.push_back({"state", std::string(state)});
    metric.gauge.value = static_cast<double>(count);
  }
  return family;
}

MetricFamily state_gauges(const char* name, const char* help,
                          const ClusterStats::Amounts& amounts) {
  return gauges(name, help,
                {{"held", amounts.held},
                 {"reserved", amounts.reserved},
                 {"unavailable", amounts.unavailable},
                 {"free", amounts.free}});
}

// A series for each node and each state would be five times as many, on up to 10,000 nodes.
MetricFamily node_gauges(const ClusterStats::Nodes& nodes) {
  MetricFamily family{"rankd_node_state", "1 for each node, with its present state.",
                      prometheus::MetricType::Gauge};
  for (const auto& [name, state] : nodes.states) {
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.label = {{"node", name}, {"state", state}};
    metric.gauge.value = 1;
  }
  return family;
}

class StatsGauges : public prometheus::Collectable {
 public:
  StatsGauges(Loop& loop, Metrics::Count count) : loop_(loop), count_(std::move(count)) {}

  std::vector<MetricFamily> Collect() const override {
    std::packaged_task<std::optional<ClusterStats>()> task(count_);
    auto answer = task.get_future();
    loop_.post(std::move(task));
    const std::optional<ClusterStats> stats = answer.get();
    const MetricFamily serving =
        gauges("rankd_controller_serving", "1, or 0 on a standby.", {{"", stats ? 1 : 0}});
    if (!stats) return {serving};
    const auto& [nodes, jobs, cores, gpus, memory] = *stats;
    std::vector families{
        serving,
        gauges("rankd_nodes", "Nodes, by state.",
               {{"up", nodes.up}, {"silent", nodes.silent}, {"down", nodes.down}}),
        gauges("rankd_nodes_drained", "Nodes that take no new jobs.", {{"", nodes.drained}}),
        gauges("rankd_jobs", "Jobs that have not ended, by state.",
               {{"waiting", jobs.waiting}, {"running", jobs.running}, {"stopping", jobs.stopping}}),
        gauges("rankd_longest_wait_seconds", "For how long the oldest waiting job has waited.",
               {{"", std::max<int64_t>(jobs.longest_wait_ns, 0) / kSecond}}),
        state_gauges("rankd_cores", "Cores on offer, by state.", cores),
        state_gauges("rankd_gpus", "GPUs on offer, by state.", gpus),
        gauges("rankd_memory_bytes", "Memory on offer, by state.",
               {{"held", memory.held}, {"unavailable", memory.unavailable}, {"free", memory.free}}),
    };
    if (!nodes.states.empty()) families.push_back(node_gauges(nodes));
    if (nodes.certificate_expiry_ns) {
      families.push_back(gauges("rankd_node_certificate_expiry_timestamp_seconds",
                                "When the first of the nodes' certificates expires.",
                                {{"", *nodes.certificate_expiry_ns / kSecond}}));
    }
    return families;
  }

 private:
  Loop& loop_;
  Metrics::Count count_;
};

// The HTTP server writes "every address" as a plus sign, which also works where it lacks IPv6.
std::vector<std::string> http_options(const Address& address) {
  const std::string host = address.host == "[::]" ? "+" : address.host + ":";
  return {"listening_ports",    host + std::to_string(address.port),
          "num_threads",        "2",
          "request_timeout_ms", "5000"};
}

class PrometheusMetrics : public Metrics {
 public:
  PrometheusMetrics(const Address& address, std::shared_ptr<StatsGauges> gauges)
      : gauges_(std::move(gauges)), exposer_(http_options(address)) {
    // A series that appears only with its first event has no rate for that event.
    for (const char* result : kResults) ends_.Add({{"result", result}});
    exposer_.RegisterCollectable(gauges_);
    exposer_.RegisterCollectable(registry_);
    spdlog::info("metrics are at http://{}:{}/metrics", address.host,
                 exposer_.GetListeningPorts().front());
  }

  void count_ends(const Changes& committed) override {
    for (const PackedEvent& event : committed.events) {
      if (event.kind != v1::JobEvent::kEnded) continue;
      ends_.Add({{"result", result_word(event.unpack().ended())}}).Increment();
    }
  }

  void count_waits(const std::vector<int64_t>& waits_ns) override {
    for (const int64_t wait_ns : waits_ns) waits_.Observe(static_cast<double>(wait_ns) / kSecond);
  }

  void count_commit(int64_t duration_ns, bool succeeded) override {
    commit_times_.Observe(static_cast<double>(duration_ns) / kSecond);
    if (!succeeded) commit_failures_.Increment();
  }

  void set_certificate_expiry(int64_t expiry_ns) override {
    certificate_expiry_.Set(std::round(static_cast<double>(expiry_ns) / kSecond));
  }

 private:
  std::shared_ptr<StatsGauges> gauges_;
  std::shared_ptr<prometheus::Registry> registry_ = std::make_shared<prometheus::Registry>();
  prometheus::Family<prometheus::Counter>& ends_ = prometheus::BuildCounter()
                                                       .Name("rankd_jobs_ended_total")
                                                       .Help("Jobs that have ended, by result.")
                                                       .Register(*registry_);
  prometheus::Counter& commit_failures_ = prometheus::BuildCounter()
                                              .Name("rankd_commit_failures_total")
                                              .Help("Writes to the store that failed.")
                                              .Register(*registry_)
                                              .Add({});
  prometheus::Histogram& commit_times_ =
      prometheus::BuildHistogram()
          .Name("rankd_commit_duration_seconds")
          .Help("The time that a write to the store takes to reach the disk.")
          .Register(*registry_)
          .Add({}, std::vector{0.00025, 0.001, 0.004, 0.016, 0.064, 0.25, 1.0, 4.0});
  prometheus::Histogram& waits_ =
      prometheus::BuildHistogram()
          .Name("rankd_job_wait_seconds")
          .Help("The time from a job's submission to its launch.")
          .Register(*registry_)
          .Add({}, std::vector{0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, 6 * 3600.0, 24 * 3600.0});
  prometheus::Gauge& certificate_expiry_ =
      prometheus::BuildGauge()
          .Name("rankd_controller_certificate_expiry_timestamp_seconds")
          .Help("When the controller's certificate expires.")
          .Register(*registry_)
          .Add({});
  prometheus::Exposer exposer_;
};

}  // namespace

Result<std::unique_ptr<Metrics>> Metrics::serve(Loop& loop, const std::string& address,
                                                Metrics::Count count) {
  try {
    return std::make_unique<PrometheusMetrics>(
        *parse_address(address), std::make_shared<StatsGauges>(loop, std::move(count)));
  } catch (const std::runtime_error&) {
    return fail_as(ErrorKind::kSystem,
                   "cannot serve metrics on {}: the port is taken, or that is not an IPv4 address "
                   "of this machine; see metrics_listen",
                   address);
  }
}

}  // namespace rankd
