// What `nodes`, `jobs`, `allocations` and `certs` print. docs/reference/rankctl.md defines the
// JSON.
#pragma once

#include <span>
#include <string>

#include "lib/net/certs/certificate_folder.h"
#include "rankd/v1/requests.pb.h"

namespace rankd {

enum class ListingFormat { kTable, kJson, kCsv };

std::string list_nodes(const v1::ListNodesResponse& cluster, ListingFormat format);

// `now_ns` is the time since the Unix epoch, from which the running jobs' durations are computed.
std::string list_jobs(std::span<const v1::JobSummary> jobs, int64_t now_ns, ListingFormat format);

std::string list_allocations(std::span<const v1::Allocation> allocations, int64_t now_ns,
                             ListingFormat format);

std::string list_certificates(std::span<const CertificateFolder::Entry> entries,
                              ListingFormat format);

}  // namespace rankd
