#include "daemon/controller/revocation_keeper.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <iterator>
#include <set>

#include "lib/net/certs/revocation.h"
#include "lib/report/wording.h"

namespace rankd {

RevocationKeeper::RevocationKeeper(Rpc& rpc, const std::string& state_folder, StoredState& state)
    : rpc_(rpc), known_(state_folder) {
  const std::set stored(state.revoked_certificates.begin(), state.revoked_certificates.end());
  known_.add_certificates(state.revoked_certificates);
  state.revoked_certificates = known_.certificates();
  std::ranges::set_difference(state.revoked_certificates, stored, std::back_inserter(unstored_));
  rpc_.revoke(state.revoked_certificates);
}

// The authorities, and the intermediates of the controller's own certificate.
std::string RevocationKeeper::signers() const {
  return rpc_.identity().authorities + "\n" + rpc_.identity().holder.certificate;
}

Result<std::vector<std::string>> RevocationKeeper::read(std::string_view pem) {
  Result<std::vector<std::string>> ids = read_revocation_lists(pem, signers());
  if (ids) has_changed_ |= known_.add_lists(pem, signers());
  return ids;
}

std::vector<std::string> RevocationKeeper::recover(const std::string& pem) {
  if (pem.empty() || pem == known_.lists()) return {};
  const std::vector<std::string> before = known_.certificates();
  has_changed_ |= known_.add_lists(pem, signers());
  std::vector<std::string> added;
  std::ranges::set_difference(known_.certificates(), before, std::back_inserter(added));
  has_changed_ |= !added.empty();
  rpc_.revoke(added);
  unstored_.insert(unstored_.end(), added.begin(), added.end());
  return added;
}

std::optional<std::vector<std::string>> RevocationKeeper::drain_changes() {
  if (!std::exchange(has_changed_, false)) return std::nullopt;
  if (const Result<> saved = known_.save(); !saved)
    spdlog::warn("only the store and the nodes have the revocations: {}", saved.error().message);
  if (!unstored_.empty())
    spdlog::info("recovered {} that the store lacked", counted(unstored_.size(), "revocation"));
  return std::exchange(unstored_, {});
}

}  // namespace rankd
