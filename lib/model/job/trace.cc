#include "lib/model/job/trace.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "lib/base/sets/host_list.h"
#include "lib/base/sets/id_set.h"

namespace rankd {
namespace {

std::string line_for(uint64_t job, std::string_view node, std::string_view what) {
  return fmt::format("job {} on {}: {}", job, node, what);
}

std::string describe_order(const wire::JobOrder& message) {
  const wire::Order& order = message.order();
  switch (order.kind_case()) {
    case wire::Order::kLaunch:
      return "order to launch";
    case wire::Order::kStop:
      return fmt::format("order to stop, with signal {} and {} ms of grace", order.stop().signal(),
                         order.stop().grace_ms());
    case wire::Order::kSignal:
      return fmt::format("order to send signal {}", order.signal());
    case wire::Order::kFinish:
      return "order to finish, as every rank has ended";
    case wire::Order::kAnswer:
      return fmt::format("answer to request {}{}{}", order.answer().serial(),
                         order.answer().has_refusal() ? ": " : "",
                         order.answer().refusal().message());
    case wire::Order::kRelayed:
      return "a request passed on from another node";
    case wire::Order::kDeaths:
      return "notice that these ranks have died: " + order.deaths();
    case wire::Order::kLostNodes:
      return "notice that these nodes are lost: " + order.lost_nodes();
    case wire::Order::kSample:
      return order.sample().has_stacks() ? "order to sample stacks" : "order to sample usage";
    case wire::Order::kExec:
      return "a step of a command beside a rank";
    default:
      return order.signals().empty() ? "new routes" : "order to send any signals that were missed";
  }
}

std::string rank_list(const auto& entries) {
  RankSet ranks;
  for (const auto& entry : entries) ranks.insert(Rank(entry.rank()));
  return ranks.to_string();
}

std::string describe_report(const wire::Report& report) {
  const v1::JobEvent::NodeProgress& progress = report.progress();
  std::vector<std::string> facts;
  if (!report.failure().empty()) facts.push_back("failed: " + report.failure());
  if (!progress.started().empty())
    facts.push_back("started ranks " + rank_list(progress.started()));
  if (progress.wireup_began()) facts.emplace_back("wire-up began");
  if (!progress.phases().empty()) facts.emplace_back("ranks changed their phase");
  if (!progress.ended().empty()) facts.push_back("ended ranks " + rank_list(progress.ended()));
  if (progress.has_output_end()) facts.emplace_back("all output is delivered");
  if (!progress.output_loss().empty()) facts.push_back("lost output: " + progress.output_loss());
  if (progress.done()) facts.emplace_back("no process is left");
  return fmt::to_string(fmt::join(facts, "; "));
}

std::string describe_plan(const v1::Plan& plan) {
  std::vector<std::string> hosts;
  for (const v1::NodePlan& node : plan.nodes()) hosts.push_back(node.host());
  return "placed on " + compress_host_list(hosts);
}

}  // namespace

std::optional<std::string> trace_line(std::string_view node, const wire::ToNode& message) {
  if (message.has_order())
    return line_for(message.order().job(), node, describe_order(message.order()));
  if (message.has_forget()) return line_for(message.forget(), node, "its last report is stored");
  if (!message.has_claim()) return std::nullopt;
  const wire::Claim& claim = message.claim();
  return line_for(
      claim.job(), node,
      fmt::format("order to hold CPUs \"{}\" and GPUs \"{}\"", claim.cpus(), claim.gpus()));
}

std::optional<std::string> trace_line(std::string_view node, const wire::FromNode& message) {
  if (message.has_report())
    return line_for(message.report().job(), node, describe_report(message.report().report()));
  if (message.has_claimed()) {
    return line_for(message.claimed().job(), node,
                    message.claimed().granted() ? "claim granted" : "claim refused");
  }
  if (!message.has_rank_request()) return std::nullopt;
  const wire::RankRequest& request = message.rank_request().rank_request();
  const auto* kind = wire::RankRequest::descriptor()->FindFieldByNumber(request.kind_case());
  return line_for(message.rank_request().job(), node,
                  fmt::format("request {} of rank {}: {}", request.serial(), request.rank(),
                              kind == nullptr ? "acknowledgement" : std::string(kind->name())));
}

std::optional<std::string> trace_line(const v1::JobEvent& event) {
  std::string what;
  if (event.has_submitted()) what = "submitted by " + event.submitted().owner().name();
  if (event.has_waiting()) what = "waiting: " + event.waiting().reason();
  if (event.has_planned()) what = describe_plan(event.planned());
  if (event.has_warning()) what = event.warning();
  if (event.has_signaled()) what = fmt::format("sent signal {}", event.signaled().signal());
  if (event.has_stopping())
    what = fmt::format("stopping for {} {}", v1::StopReason_Name(event.stopping().reason()),
                       event.stopping().message());
  if (event.has_ended()) what = fmt::format("ended with exit code {}", event.ended().exit_code());
  if (what.empty()) return std::nullopt;
  return line_for(event.job(), "the controller", what);
}

}  // namespace rankd
