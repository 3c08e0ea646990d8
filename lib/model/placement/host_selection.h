// The first step of placement: which hosts a job may use, in which order, with how many slots.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "lib/model/placement/planner.h"

namespace rankd {

// A host's position in HostSelection::hosts.
using HostIndex = uint32_t;

// One host that the job may use, with its slots.
struct SelectedHost {
  std::string_view name;
  // Null if there was no offer, or the job cannot use the host.
  const NodeOffer* node = nullptr;
  // How many ranks the host takes. 0 means one for each core.
  uint32_t slots = 0;
  // The host file's max_slots, and the scheduler's count. In both, 0 means no limit.
  uint32_t max_slots = 0;
  uint32_t granted_slots = 0;
  std::vector<const v1::HostGrant*> grants;
};

// One entry of a host list. Ranks are dealt to the entries in turn, and a host may have several.
struct Turn {
  HostIndex host = 0;
  // How many ranks the host takes in this turn. 0 means the host's own slots.
  uint32_t slots = 0;
};

// The hosts that a job may use. It points into the spec and the offer that it was made from, so
// both must outlive it.
struct HostSelection {
  enum class Source { kCluster, kGrant, kList };

  // The host list of the program `app`: its own if it has one, and otherwise the job's.
  const std::vector<Turn>& turns_of(size_t app) const {
    return app_turns[app].empty() ? job_turns : app_turns[app];
  }

  Source source = Source::kCluster;
  // The request names no host, and is not standalone.
  bool is_whole_cluster = false;
  std::vector<SelectedHost> hosts;
  // NodeOffer::gpu_variables of the node that the request came from, if the job needs GPUs.
  std::vector<std::string> origin_gpu_variables;
  // In the Open MPI dialect a list has each host once.
  std::vector<Turn> job_turns;
  std::vector<std::vector<Turn>> app_turns;
  // The host of each rank, where the request lists them: for the job, or else for each program.
  std::vector<HostIndex> job_sequence;
  std::vector<std::vector<HostIndex>> app_sequences;
  // The hosts that some program may use, in order of first mention.
  std::vector<HostIndex> usable;
  // The nodes that are in reserve, and the replacements of the run so far.
  std::vector<std::string_view> spares;
  std::vector<v1::Replacement> replacements;
};

// Works out the hosts from the request's lists and the scheduler's grant. With a null `offer`, the
// names are not checked against any cluster.
Result<HostSelection> select_hosts(const v1::JobSpec& spec, const ClusterOffer* offer);

const v1::Layout& layout_of(const v1::JobSpec& spec, size_t app);

}  // namespace rankd
