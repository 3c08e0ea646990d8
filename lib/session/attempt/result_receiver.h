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

// Stores the files that a job's nodes send back. A task has a folder of its own in the run's, and
// so has each host of a job that has several.
class ResultReceiver {
 public:
  ResultReceiver(AttachedJob& job, ResultFolder& folder) : job_(job), folder_(folder) {}

  // Takes a packet of a results channel.
  void handle_packet(const PacketView& packet);
  // Once the job is over: adds the nodes whose files have not all come back, as lost output.
  void add_losses(v1::JobResult& result) const;
  // Whether a file has arrived and could not be stored.
  bool has_failed_to_store() const { return has_failed_to_store_; }
  // The task will run again, so its folder gets the number of this attempt.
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
