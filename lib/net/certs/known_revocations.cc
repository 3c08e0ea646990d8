#include "lib/net/certs/known_revocations.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/net/certs/durable_files.h"
#include "lib/net/certs/revocation.h"

namespace rankd {

KnownRevocations::KnownRevocations(const std::string& state_folder)
    : ids_path_(state_folder + "/revoked"),
      lists_path_(state_folder + "/revoked.pem"),
      lists_(read_file(lists_path_).value_or("")) {
  const std::string text = read_file(ids_path_).value_or("");
  for (const std::string_view id : split_words(text)) ids_.emplace(id);
}

void KnownRevocations::add_certificates(const std::vector<std::string>& ids) {
  for (const std::string& id : ids) {
    if (ids_.insert(id).second) are_ids_saved_ = false;
  }
}

bool KnownRevocations::add_lists(std::string_view pem, std::string_view signers) {
  std::vector<SignedList> all = find_signed_lists(lists_, signers);
  for (SignedList& list : find_signed_lists(pem, signers)) all.push_back(std::move(list));
  // An authority's later list repeats its earlier ones, so the longest go first.
  std::ranges::stable_sort(all, std::greater(),
                           [](const SignedList& list) { return list.certificates.size(); });
  std::set<std::string> covered;
  std::string needed;
  for (const SignedList& list : all) {
    const size_t before = covered.size();
    covered.insert(list.certificates.begin(), list.certificates.end());
    if (covered.size() > before) needed += list.pem;
    add_certificates(list.certificates);
  }
  const bool have_changed = !needed.empty() && needed != lists_;
  replace_lists(needed);
  return have_changed;
}

void KnownRevocations::replace_lists(const std::string& pem) {
  if (pem.empty() || pem == lists_) return;
  lists_ = pem;
  are_lists_saved_ = false;
}

Result<> KnownRevocations::save() {
  if (!are_ids_saved_)
    RANKD_TRY(replace_file_durably(ids_path_, fmt::format("{}\n", fmt::join(ids_, "\n")), 0600));
  are_ids_saved_ = true;
  if (!are_lists_saved_) RANKD_TRY(replace_file_durably(lists_path_, lists_, 0600));
  are_lists_saved_ = true;
  return {};
}

}  // namespace rankd
