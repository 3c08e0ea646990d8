#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>

#include "lib/client/job_link.h"
#include "lib/model/job/job_record.h"
#include "lib/net/channel/channel.h"
#include "lib/session/attempt/session_clock.h"
#include "lib/session/attempt/standard_input.h"

namespace rankd {

// Owns rankrun's end of the channel to each of a job's shepherds. The channels carry the ranks'
// output in, and rankrun's input out to the nodes whose ranks read it. Both directions are
// flow-controlled. Use it only on the loop's thread.
class JobStreams {
 public:
  struct Callbacks {
    // Called with each serialized OutputBatch. The JobStreams must live until `on_written` has been
    // called.
    std::function<void(JobId job, std::string_view batch, Task on_written)> on_output;
    // Optional. The ranks have been sent the end of the input.
    std::function<void()> on_input_end;
  };

  // `input` is null for a job that reads none.
  JobStreams(SessionClock& clock, JobLink& link, StandardInput* input, Callbacks callbacks);

  // Call this when the job has its plan. Earlier packets are dropped, and their senders repeat
  // them.
  void open(const JobRecord& job);
  void handle_packet(const PacketView& packet);
  // Says that the job's shepherd on this node has ended.
  void close_node(uint32_t node);
  // For a job whose rank 0 has a terminal.
  void resize_terminal(const v1::WindowSize& size);

 private:
  Channel& channel(JobId job, uint32_t node);
  Channel& channel(uint32_t node) { return channel(job_, node); }
  void tick();
  void read_input();
  void send_to_readers(const std::string& message);

  JobLink& link_;
  StandardInput* input_;
  Callbacks callbacks_;
  uint32_t node_count_ = 0;
  JobId job_;
  // The channels by job and node. They include channels to the shepherds of spawned jobs.
  std::map<std::pair<JobId, uint32_t>, Channel> channels_;
  std::set<uint32_t> readers_;
  bool reading_ = false;
  std::unique_ptr<SessionTimer> tick_timer_;
};

}  // namespace rankd
