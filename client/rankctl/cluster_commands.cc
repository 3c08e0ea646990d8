// The commands for clusters, nodes and certificates.
#include "client/rankctl/commands.h"
#include "client/rankctl/console.h"
#include "client/rankctl/job_finder.h"
#include "lib/formats/shell_words.h"
#include "lib/job/exit_status.h"
#include "lib/report/wording.h"
#include "lib/sets/host_list.h"
#include "lib/starter/signal_relay.h"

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

Result<std::vector<CertificateSubject>> subjects_of(const CertificateOrder& order) {
  std::vector<CertificateSubject> subjects;
  if (!order.controller.empty()) {
    subjects.push_back({CertificateRole::kController, order.controller.front(), order.controller});
  }
  for (const auto& [role, list] :
       {std::pair{CertificateRole::kNode, order.nodes},
        std::pair{CertificateRole::kLogin, order.logins},
        std::pair{CertificateRole::kResourceManager, order.resource_manager}}) {
    if (list.empty()) continue;
    for (std::string& name : RANKD_TRY(expand_host_list(list))) {
      subjects.push_back({role, std::move(name)});
    }
  }
  return subjects;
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

Result<int> run_tether(const Arguments& arguments) {
  RANKD_TRY(hold_tether(arguments.tether));
  return 0;
}

Result<int> run_nodes(const Arguments& arguments) {
  ClusterClient client = RANKD_TRY(connect_to_cluster(arguments));
  return print(list_nodes(RANKD_TRY(client.list_nodes()), arguments.format()));
}

Result<int> run_drain(const Arguments& arguments) { return set_drained(arguments, true); }

Result<int> run_resume(const Arguments& arguments) { return set_drained(arguments, false); }

Result<int> run_forget(const Arguments& arguments) {
  wire::Request request;
  request.mutable_forget_nodes()->set_hosts(to_valid_utf8(arguments.hosts));
  return send_request(arguments, std::move(request));
}

Result<int> run_certs(const Arguments& arguments) {
  const CertificateOrder& order = arguments.certificates;
  const std::string path = RANKD_TRY(required_folder(arguments, "certs"));
  const std::vector<CertificateSubject> subjects = RANKD_TRY(subjects_of(order));
  if (order.renew && subjects.empty()) return fail("--renew needs the names to renew");
  const CertificateFolder folder = RANKD_TRY(CertificateFolder::open(path));
  using enum CertificateFolder::IfPresent;
  for (const CertificateSubject& subject : subjects) {
    RANKD_TRY(folder.issue(subject, order.days, order.renew ? kRenew : kKeep));
  }
  return print(list_certificates(RANKD_TRY(folder.list()), arguments.format()));
}

}  // namespace rankd
