#include "lib/shepherd/pmix/pmix_library.h"

#include <pmix.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "lib/base/os/files.h"
#include "lib/base/os/signals_blocked.h"
#include "lib/base/os/users.h"
#include "lib/shepherd/pmix/pmix_sockets.h"

namespace rankd {
namespace {

constexpr auto kTestedReleases =
    std::to_array<std::string_view>({"OpenPMIx 4.2.", "OpenPMIx 5.0.", "OpenPMIx 6.1."});

// The library looks for its plug-ins and messages where it was installed. The relocatable archive
// (scripts/make-archive) keeps them in another folder, so point the library there.
void point_to_bundled_files() {
  const std::string bundled = sibling_program("../lib/rankd/pmix");
  if (access(bundled.c_str(), F_OK) != 0) return;
  setenv("PMIX_PKGLIBDIR", (bundled + "/plugins").c_str(), 1);
  setenv("PMIX_PKGDATADIR", (bundled + "/messages").c_str(), 1);
}

}  // namespace

bool is_tested_pmix_release() {
  const std::string_view version = PMIx_Get_version();
  return std::ranges::any_of(kTestedReleases, [&](auto each) { return version.starts_with(each); });
}

void prepare_pmix_library(const std::string& folder) {
  // The shared-memory stores leave files and locks behind a killed rank, and start no faster.
  setenv("PMIX_MCA_gds", "hash", 0);
  setenv("PMIX_MCA_psec", "native", 0);
  // By itself, the server would pass a fence of one node's ranks without those that have died.
  setenv("PMIX_MCA_pmix_server_fence_localonly_opt", "0", 0);
  // A debugging build would choose another buffer type than the one that foresee_pmix_variables()
  // gives the ranks.
  setenv("PMIX_BFROP_BUFFER_TYPE", "PMIX_BFROP_BUFFER_NON_DESC", 1);
  // These components would divert what ranks log to places where nobody looks. They are excluded by
  // name because the component that passes logs to us has different names in some releases, and is
  // built in in others.
  setenv("PMIX_MCA_plog", "^smtp,stdfd,syslog", 0);
  // OpenPMIx looks for settings in the home folder, and crashes if the user has none.
  if (getenv("HOME") == nullptr) setenv("HOME", home_folder(geteuid()).value_or(folder).c_str(), 0);
  point_to_bundled_files();

  // Quick acknowledgements were measured to shorten MPI_Finalize on the tested releases.
  if (is_tested_pmix_release()) acknowledge_clients_at_once();
}

Result<> start_pmix_server(const pmix_server_module_t& upcalls, std::span<pmix_info_t> settings) {
  // A later release than our headers' copies a longer table, whose further upcalls must be null.
  std::array<pmix_server_module_t, 2> table{upcalls};
  // The server's threads inherit this mask, which leaves every signal to the loop.
  const SignalsBlocked blocked;
  return check_pmix(PMIx_server_init(table.data(), settings.data(), settings.size()),
                    "start the PMIx server");
}

Result<> check_pmix(pmix_status_t status, const char* what) {
  if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return {};
  return fail_as(ErrorKind::kSystem, "cannot {}: {}", what, PMIx_Error_string(status));
}

}  // namespace rankd
