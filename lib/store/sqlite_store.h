#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "lib/control/actions.h"
#include "lib/store/database.h"

namespace rankd {

// The schema's version, kept in the file's user_version.
inline constexpr int64_t kStoreFormat = 1;

// The controller's durable state in SQLite. Each thread opens its own.
class Store : public Archive {
 public:
  // Makes the file if there is none. Refuses one that is damaged, newer, or not ours.
  static Result<Store> open(const std::string& path);

  Result<StoredState> load();
  // In one transaction, which is on the disk when this returns. Without any change it still
  // writes, to find out whether it can.
  Result<> commit(std::span<const Changes* const> changes);
  // Forgets some of the ended jobs that are too old or too many. Returns whether more may remain.
  Result<bool> prune(int64_t ended_before_ns, int64_t most_jobs);

  Result<StoredJob> load_job(JobId job) override;
  Result<std::optional<JobId>> find_job(uint32_t uid, const std::string& key) override;
  Result<std::optional<uint64_t>> find_allocation(const std::string& key) override;
  Result<std::vector<v1::JobSummary>> list_ended_jobs(JobId before, size_t count) override;

 private:
  explicit Store(Database database) : database_(std::move(database)) {}

  Result<> write(const Changes& changes);
  Result<> write_node(wire::StoredNode node);
  Result<> read(std::string_view sealed, google::protobuf::MessageLite& message) const;

  Database database_;
};

}  // namespace rankd
