#include "lib/controller/logic/orders.h"

#include <csignal>
#include <unordered_map>

#include "lib/base/loop/envelope.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/layout.h"
#include "lib/model/job/tree.h"

namespace rankd {
namespace {

// The layout of the job's first program, without the lists that grow with the job.
v1::Layout policies_of(const v1::JobSpec& spec) {
  const v1::AppPlacement& first = spec.apps(0).placement();
  v1::Layout layout = first.has_layout() ? first.layout() : spec.placement().layout();
  layout.mutable_mapping()->clear_sequence();
  if (layout.has_lists()) layout.mutable_lists()->clear_cpus();
  return layout;
}

// Frameworks open connections of their own to rank 0. A host's name may resolve nowhere else, while
// the address that the nodes use among themselves is known to work.
void add_addresses(const JobRecord& job, NodeTable& nodes, wire::Launch& launch) {
  const auto address_of = [&](uint32_t node) -> std::string {
    const std::string& name = job.plan().nodes(static_cast<int>(node)).host();
    const std::string& address = nodes.at(name).stored.description().address();
    std::string host = address.substr(0, address.rfind(':'));
    std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
    return host.starts_with("127.") || host == "::1" || host == "localhost" ? "" : host;
  };
  const uint32_t first = job.place(Rank(0)).node;
  launch.set_first_address(address_of(first));
  if (job.plan().nodes_size() > 1) launch.set_other_address(address_of(first == 0 ? 1 : 0));
}

wire::Launch make_common_launch(const Job& job, NodeTable& nodes) {
  wire::Launch launch = describe_for_others(job);
  launch.set_first_output_rank(job.header.first_output_rank());
  *launch.mutable_spawn_pairs() = job.header.spawn_pairs();
  launch.set_root_job(job.header.parent());
  launch.set_requests_may_repeat(true);
  launch.set_keeps_daemons(job.record.spec().ending().keep_daemons());
  *launch.mutable_owner() = job.record.owner();
  add_addresses(job.record, nodes, launch);

  // The request for placement grows with the job, and nodes need only its dialect and policies.
  v1::JobSpec& spec = *launch.mutable_spec() = job.record.spec();
  spec.clear_labels();
  spec.clear_placement();
  spec.mutable_placement()->set_dialect(job.record.spec().placement().dialect());
  spec.mutable_placement()->set_stands_in(job.record.spec().placement().stands_in());
  spec.mutable_placement()->set_within_parent(job.record.spec().placement().within_parent());
  spec.mutable_placement()->set_nic_choice(job.record.spec().placement().nic_choice());
  *spec.mutable_placement()->mutable_layout() = policies_of(job.record.spec());
  for (v1::App& app : *spec.mutable_apps()) app.clear_placement();

  std::set<std::string_view> kernels;
  for (const v1::NodePlan& node : job.record.plan().nodes()) {
    const std::string& kernel = nodes.at(node.host()).stored.description().boot_id();
    if (!kernels.insert(kernel).second) launch.mutable_node_plan()->set_crowded(true);
  }
  return launch;
}

// A launch with only one node's part of the plan, and the bindings that it uses.
wire::Launch launch_on_node(const v1::Plan& plan, uint32_t node) {
  wire::Launch launch;
  v1::NodePlan& node_plan = *launch.mutable_node_plan() = plan.nodes(static_cast<int>(node));
  std::unordered_map<uint32_t, uint32_t> renumbered;
  for (uint32_t& binding : *node_plan.mutable_bindings()) {
    const auto [found, is_new] = renumbered.try_emplace(binding, renumbered.size());
    if (is_new) *launch.add_bindings() = plan.bindings(static_cast<int>(binding));
    binding = found->second;
  }
  return launch;
}

void add_route(const Job& job, Endpoint end, NodeTable& nodes, wire::Routes& routes) {
  (*routes.mutable_addresses())[end.to_wire()] =
      nodes.at(job.host_of(end)).stored.description().address();
}

}  // namespace

wire::Launch describe_for_others(const Job& job) {
  wire::Launch launch;
  launch.set_job(job.id().value);
  launch.set_name_space(job.header.name_space());
  *launch.mutable_layout() = make_layout(job.record.plan());
  for (const v1::App& app : job.record.spec().apps()) {
    *launch.mutable_spec()->add_apps()->mutable_argv() = app.argv();
  }
  if (job.is_spawned()) *launch.mutable_spawner() = job.header.spawner();
  return launch;
}

wire::Launch launch_stub(Job& job, uint32_t node, NodeTable& nodes) {
  if (job.common_launch.empty()) {
    job.common_launch = make_common_launch(job, nodes).SerializeAsString();
  }
  wire::Launch stub;
  stub.set_node(node);
  return stub;
}

void append_rest_of_launch(const Job& job, uint32_t node, std::string& stub) {
  std::string launch =
      job.common_launch + launch_on_node(job.record.plan(), node).SerializeAsString();
  Envelope(launch)
      .as_field(wire::Order::kLaunchFieldNumber)
      .as_field(wire::JobOrder::kOrderFieldNumber)
      .as_field(wire::ToNode::kOrderFieldNumber)
      .append_to(stub);
}

wire::Launch launch_preview(const Job& job, const v1::Plan& plan, uint32_t node) {
  wire::Launch preview = launch_on_node(plan, node);
  preview.set_job(job.id().value);
  *preview.mutable_owner() = job.record.owner();
  preview.set_node(node);
  preview.set_root_job(job.header.parent());
  preview.mutable_layout()->set_node_count(plan.nodes_size());
  preview.mutable_spec()->set_memory_limit_bytes(job.record.spec().memory_limit_bytes());
  preview.mutable_spec()->set_detached(job.record.spec().detached());
  return preview;
}

wire::Routes routes_for(const Job& job, uint32_t node, NodeTable& nodes) {
  wire::Routes routes;
  routes.set_secret(job.header.secret());
  for (const uint32_t index :
       tree_neighbours(node, job.record.plan().nodes_size(), job.announced_lost_nodes)) {
    add_route(job, Endpoint::of_node(index), nodes, routes);
  }
  if (!job.record.spec().detached()) add_route(job, Endpoint::launcher(), nodes, routes);
  return routes;
}

wire::Routes routes_for_launcher(const Job& job, NodeTable& nodes) {
  wire::Routes routes;
  routes.set_secret(job.header.secret());
  for (int index = 0; index < job.record.plan().nodes_size(); ++index) {
    add_route(job, Endpoint::of_node(index), nodes, routes);
  }
  return routes;
}

wire::Order stop_order(const v1::JobEvent::Stopping& stopping) {
  wire::Order order;
  // SIGPIPE says why the job ends, and gives its exit code, but many programs ignore it.
  order.mutable_stop()->set_signal(stopping.signal() == SIGPIPE ? SIGTERM : stopping.signal());
  order.mutable_stop()->set_grace_ms(stopping.grace_ms());
  order.mutable_stop()->set_discard_output(stopping.discard_output());
  return order;
}

wire::Order finish_order(const JobRecord& job) {
  wire::Order order;
  order.set_finish(true);
  order.set_succeeded(job.spec().ending().keep_daemons() && aggregate(job).exit_code() == 0);
  return order;
}

wire::Order lost_nodes_order(const NodeSet& lost) {
  wire::Order order;
  order.set_lost_nodes(lost.to_string());
  return order;
}

wire::Order deaths_order(const RankSet& dead) {
  wire::Order order;
  order.set_deaths(dead.to_string());
  return order;
}

}  // namespace rankd
