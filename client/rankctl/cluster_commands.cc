// The commands for clusters, nodes and allocations.
#include "client/rankctl/commands.h"
#include "client/rankctl/console.h"
#include "client/rankctl/job_finder.h"
#include "lib/base/os/clock.h"
#include "lib/launch/personal/keeper.h"
#include "lib/launch/starter/signal_relay.h"
#include "lib/model/formats/shell_words.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/job/labels.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

Result<std::string> required_folder(const Arguments& arguments, std::string_view command) {
  if (!arguments.folder) return fail("{} needs --dir DIR", command);
  return *arguments.folder;
}

Result<int> send_request(const Arguments& arguments, wire::Request request) {
  RANKD_TRY(RANKD_TRY(connect_to_cluster(arguments)).call(std::move(request)));
  return 0;
}

Result<int> set_drained(const Arguments& arguments, bool drained) {
  wire::Request request;
  request.mutable_drain_nodes()->set_hosts(to_valid_utf8(arguments.hosts));
  request.mutable_drain_nodes()->set_reason(to_valid_utf8(arguments.reason));
  request.mutable_drain_nodes()->set_resume(!drained);
  return send_request(arguments, std::move(request));
}

}  // namespace

Result<int> run_up(const Arguments& arguments) {
  ClusterShape shape = arguments.shape;
  if (arguments.rsh) {
    shape.rsh = RANKD_TRY(within("--rsh", split_command(*arguments.rsh)));
    if (shape.rsh.empty()) return fail("--rsh: the command is empty");
  }
  const ClusterUp up = RANKD_TRY(bring_up(RANKD_TRY(required_folder(arguments, "up")), shape, say));
  say(up.summary + ". To use the cluster:");
  return print(fmt::format("export RANKD_SOCKET={}\n", quote_words({up.socket})));
}

Result<int> run_down(const Arguments& arguments) {
  RANKD_TRY(bring_down(RANKD_TRY(required_folder(arguments, "down")), say));
  return 0;
}

Result<int> run_relay(const Arguments& arguments) {
  RANKD_TRY(arguments.in_step ? relay_signals() : start_relay_step());
  return 0;
}

Result<int> run_keeper(const Arguments& /*arguments*/) {
  keep_tethers();
  return 0;
}

Result<int> run_tether(const Arguments& arguments) {
  RANKD_TRY(hold_tether(arguments.tether));
  return 0;
}

Result<int> run_nodes(const Arguments& arguments) {
  ClusterClient client = RANKD_TRY(connect_to_cluster(arguments));
  return print(list_nodes(RANKD_TRY(client.list_nodes()), arguments.format()));
}

Result<int> run_allocations(const Arguments& arguments) {
  ClusterClient client = RANKD_TRY(connect_to_cluster(arguments));
  v1::ListAllocationsRequest listing;
  listing.set_user(to_valid_utf8(arguments.filter.user.value_or("")));
  for (const std::string& label : arguments.filter.labels)
    RANKD_TRY(within("--label", add_label(label, *listing.mutable_labels())));
  const std::vector<v1::Allocation> all = RANKD_TRY(fetch_allocations(client.caller(), listing));
  return print(list_allocations(all, wall_ns(), arguments.format()));
}

Result<int> run_drain(const Arguments& arguments) { return set_drained(arguments, true); }

Result<int> run_resume(const Arguments& arguments) { return set_drained(arguments, false); }

Result<int> run_forget(const Arguments& arguments) {
  wire::Request request;
  request.mutable_forget_nodes()->set_hosts(to_valid_utf8(arguments.hosts));
  return send_request(arguments, std::move(request));
}

}  // namespace rankd
