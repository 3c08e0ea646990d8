// What the PMIx upcalls share. They arrive on PMIx's thread, where a blocking PMIx call would
// deadlock, so each copies its arguments and posts to the loop.
#pragma once

#include <pmix_server.h>

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "daemon/shepherd/job_map.h"
#include "daemon/shepherd/pmix_info.h"
#include "daemon/shepherd/wireup.h"
#include "lib/loop/loop.h"

namespace rankd {

using InfoSpan = std::span<const pmix_info_t>;
using ProcSpan = std::span<const pmix_proc_t>;

struct PmixHost {
  // A collective within this job, which a member's death would leave open for ever.
  struct OpenCollective {
    RankSet members;
    std::function<void(pmix_status_t, std::string data)> done;
  };

  // From any thread: asks the controller, and has the answer's status and the answer on the loop.
  // Any other jobs that the answer describes are known to the server by then, but for a spawned
  // one, which it learns of right afterwards.
  void ask(wire::Ask ask, std::function<void(pmix_status_t, const wire::Answer&)> done);

  Loop& loop;
  // Both are set before any client exists, and never change.
  const JobMap* map = nullptr;
  Wireup* wireup = nullptr;

  // The loop's alone.
  std::map<std::string, std::vector<PmixInfo>> other_jobs;
  RankSet dead;
  std::list<std::shared_ptr<OpenCollective>> collectives;
};

// Upcalls carry no context.
extern PmixHost* the_host;

// Connecting, fences, direct modex and groups.
void add_collective_upcalls(pmix_server_module_t& upcalls);
// Spawn, names, events, queries, the log and job control.
void add_request_upcalls(pmix_server_module_t& upcalls);

const pmix_value_t* find_value(InfoSpan infos, std::string_view key);
std::optional<std::string> find_text(InfoSpan infos, std::string_view key);
// Takes any of PMIx's integer types, and a flag as 0 or 1.
std::optional<int64_t> find_number(InfoSpan infos, std::string_view key);

// For values that only pass through the controller.
std::string pack_infos(InfoSpan infos);
PmixInfo unpack_infos(const std::string& bytes);

// Groups processes by namespace.
void add_members(ProcSpan procs, google::protobuf::RepeatedPtrField<wire::Members>& members);

// Lends `infos` to PMIx until it says that it is done with them.
void complete_with_infos(pmix_info_cbfunc_t done, void* context, pmix_status_t status,
                         PmixInfo infos);

}  // namespace rankd
