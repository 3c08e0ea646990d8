// Helpers for answering PMIx queries, from both ranks and tools.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "lib/shepherd/pmix/pmix_info.h"

namespace rankd {

// One rank's row in a PMIx process table.
struct ProcessRow {
  uint32_t rank = 0;
  const std::string& host;
  const std::string& executable;
  // 0 until the rank has started.
  uint32_t pid = 0;
  std::optional<int> exit_code;
};

// Adds a process table under `key`.
void add_process_rows(const std::string& key, const std::string& name_space,
                      std::span<const ProcessRow> rows, PmixInfo& results);

// The overall status of a query for `key_count` keys, given that each known key adds one result.
pmix_status_t status_of_query(const PmixInfo& results, size_t key_count);

}  // namespace rankd
