#include "lib/shepherd/pmix/pmix_variables.h"

#include <pmix_server.h>
#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/shepherd/pmix/pmix_job.h"
#include "lib/shepherd/pmix/pmix_library.h"

namespace rankd {

bool can_foresee_pmix_variables() {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with("PMIX_MCA_")) return false;
  }
  return is_tested_pmix_release();
}

PmixVariables foresee_pmix_variables(const JobMap& map, const std::string& folder, uint16_t port) {
  // Such as "OpenPMIx 4.2.2 (PMIx Standard: ...)".
  const std::string_view release = split_words(PMIx_Get_version()).at(1);
  std::vector<std::string> common{"PMIX_NAMESPACE=" + map.launch.name_space(),
                                  "PMIX_HOSTNAME=" + map.hosts[map.launch.node()],
                                  fmt::format("PMIX_VERSION={}", release),
                                  "PMIX_SERVER_TMPDIR=" + folder,
                                  "PMIX_SYSTEM_TMPDIR=" + folder,
                                  "PMIX_SECURITY_MODE=native",
                                  "PMIX_GDS_MODULE=hash",
                                  "PMIX_BFROP_BUFFER_TYPE=PMIX_BFROP_BUFFER_NON_DESC"};
  // A client takes the latest encoding that both it and the server know.
  const char* encodings = release.starts_with("6.") ? "12 20 21 3 4 41 51 61" : "2 21 3 4 41";
  for (const std::string_view encoding : split_words(encodings)) {
    common.push_back(fmt::format("PMIX_SERVER_URI{}={}.0;tcp4://127.0.0.1:{}", encoding,
                                 server_name_space(), port));
  }
  PmixVariables variables(map.local_size(), common);
  for (uint32_t local = 0; local < map.local_size(); ++local)
    variables[local].push_back(fmt::format("PMIX_RANK={}", map.rank(local).value));
  return variables;
}

Result<PmixVariables> ask_for_pmix_variables(const JobMap& map) {
  PmixVariables variables(map.local_size());
  for (uint32_t local = 0; local < map.local_size(); ++local) {
    const pmix_proc_t proc = make_proc(map.launch.name_space(), map.rank(local).value);
    char** entries = nullptr;
    RANKD_TRY(check_pmix(PMIx_server_setup_fork(&proc, &entries), "prepare a rank for PMIx"));
    for (char** entry = entries; *entry != nullptr; ++entry) {
      variables[local].emplace_back(*entry);
      free(*entry);
    }
    free(static_cast<void*>(entries));
  }
  return variables;
}

}  // namespace rankd
