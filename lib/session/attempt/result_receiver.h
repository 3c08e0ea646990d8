#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "lib/net/channel/channel.h"
#include "lib/net/transfer/file_writer.h"
#include "lib/session/attempt/attached_job.h"
#include "lib/session/attempt/result_folder.h"

namespace rankd {

// Stores the result files that a job's nodes send back. Each task gets a subfolder of the
// ResultFolder, and so does each host of a job on several hosts. Use it only on the loop's thread.
class ResultReceiver {
 public:
  ResultReceiver(AttachedJob& job, ResultFolder& folder) : job_(job), folder_(folder) {}

  // Takes a packet of a results channel.
  void handle_packet(const PacketView& packet);
  // Call this once the job is over. It adds to `result`, as lost output, each node whose files have
  // not all come back.
  void add_losses(v1::JobResult& result) const;
  // Whether a file has arrived and could not be stored.
  bool has_failed_to_store() const { return has_failed_to_store_; }
  // Renames the task's folder with the number of this attempt, because the task will run again.
  void set_aside() const;

 private:
  using Source = std::pair<JobId, uint32_t>;
  struct Arrivals {
    Channel channel;
    std::optional<FileWriter> writer;
    bool is_complete = false;
    // The first thing that went wrong.
    std::string failure;
  };

  Result<> store(Source source, Arrivals& arrivals, const wire::FilePiece& piece);

  AttachedJob& job_;
  ResultFolder& folder_;
  // Empty until a file has arrived.
  std::string own_folder_;
  std::map<Source, Arrivals> arrivals_;
  bool has_failed_to_store_ = false;
};

}  // namespace rankd
