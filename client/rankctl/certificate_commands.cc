// The command that makes, revokes and lists certificates.
#include "client/rankctl/commands.h"
#include "client/rankctl/console.h"
#include "client/rankctl/job_finder.h"
#include "lib/base/os/files.h"
#include "lib/base/sets/host_list.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

Result<std::vector<CertificateSubject>> subjects_of(const CertificateOrder& order) {
  std::vector<CertificateSubject> subjects;
  if (!order.controller.empty()) {
    subjects.push_back({CertificateRole::kController, order.controller.front(), order.controller});
  }
  for (const auto& [role, list] :
       {std::pair{CertificateRole::kNode, order.nodes},
        std::pair{CertificateRole::kLogin, order.logins},
        std::pair{CertificateRole::kResourceManager, order.resource_manager},
        std::pair{CertificateRole::kReadOnly, order.read_only}}) {
    if (list.empty()) continue;
    for (std::string& name : RANKD_TRY(expand_host_list(list))) {
      subjects.push_back({role, std::move(name)});
    }
  }
  return subjects;
}

// In this command --dir is the authority's folder, so the cluster is found without it.
Result<> send_revocations(const std::string& path) {
  constexpr size_t kLongestList = 16 << 20;
  wire::Request request;
  request.set_revoke(RANKD_TRY(read_file(path, kLongestList)));
  const wire::Reply reply = RANKD_TRY(RANKD_TRY(connect_to_cluster({})).call(std::move(request)));
  say(fmt::format("the cluster now refuses {}", counted(reply.revoked(), "certificate")));
  return {};
}

}  // namespace

Result<int> run_certs(const Arguments& arguments) {
  const CertificateOrder& order = arguments.certificates;
  if (!order.list_to_send.empty()) {
    RANKD_TRY(send_revocations(order.list_to_send));
    return 0;
  }
  if (!arguments.folder) return fail("certs needs --dir DIR");
  const std::vector<CertificateSubject> subjects = RANKD_TRY(subjects_of(order));
  if (order.renew && subjects.empty()) return fail("--renew needs the names to renew");
  // A mistyped folder must not become a new authority.
  if (!order.revoke.empty()) RANKD_TRY(read_file(*arguments.folder + "/authority.pem"));
  const CertificateFolder folder = RANKD_TRY(CertificateFolder::open(*arguments.folder));
  for (const std::string& holder : order.revoke) RANKD_TRY(folder.revoke(holder));
  using enum CertificateFolder::IfPresent;
  for (const CertificateSubject& subject : subjects) {
    RANKD_TRY(folder.issue(subject, order.days, order.renew ? kRenew : kKeep));
  }
  RANKD_TRY(print(list_certificates(RANKD_TRY(folder.list()), arguments.format())));
  if (order.revoke.empty()) return 0;
  if (const Result<> sent = send_revocations(folder.revocation_list()); !sent) {
    return fail(
        "the cluster does not know of the revocation yet ({}); as root on a login node, run: "
        "rankctl certs --send {}",
        sent.error().message, quote_words({folder.revocation_list()}));
  }
  return 0;
}

}  // namespace rankd
