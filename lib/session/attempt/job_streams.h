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

// The launcher's end of the channel to each of a job's shepherds: their output, and our input to
// the nodes whose ranks read it. Each side is taken only as fast as the other consumes it.
class JobStreams {
 public:
  struct Callbacks {
    // Takes an OutputBatch. This object must last until `on_written` has been called.
    std::function<void(std::string_view batch, Task on_written)> on_output;
    // Optional. The ranks have been sent the end of the input.
    std::function<void()> on_input_end;
  };

  // `input` is null for a job that reads none.
  JobStreams(SessionClock& clock, JobLink& link, StandardInput* input, Callbacks callbacks);

  // The job has its plan. Packets before that are dropped, and so sent again.
  void open(const JobRecord& job);
  void handle_packet(const PacketView& packet);
  // The node has no shepherd for the job any more.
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
  // Also to the shepherds of the jobs that it spawns.
  std::map<std::pair<JobId, uint32_t>, Channel> channels_;
  std::set<uint32_t> readers_;
  bool reading_ = false;
  std::unique_ptr<SessionTimer> tick_timer_;
};

}  // namespace rankd
