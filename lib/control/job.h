#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "lib/base/time.h"
#include "lib/control/actions.h"
#include "lib/job/job_record.h"

namespace rankd {

// A job in the controller's memory.
struct Job {
  Job() = default;
  explicit Job(StoredJob stored)
      : header(std::move(stored.header)), events(std::move(stored.events)) {
    for (const v1::JobEvent& event : events) record.apply(event);
  }

  JobId id() const { return JobId(header.job()); }
  bool is_spawned() const { return header.has_spawner(); }
  bool ended() const { return record.result().has_value(); }

  wire::JobHeader header;
  std::vector<v1::JobEvent> events;
  JobRecord record;

  // The rest is not stored.
  std::set<ClientId> watchers;
  // The spawned jobs that have not ended. A job, and those that it spawns, stop and end together.
  std::set<JobId> children;
  // The rankrun of an attached job, while it is connected.
  std::optional<ClientId> terminal;
  int64_t abandon_ns = kNever;
};

}  // namespace rankd
