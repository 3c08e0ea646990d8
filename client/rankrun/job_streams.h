#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "client/rankrun/display.h"
#include "client/rankrun/job_link.h"
#include "client/rankrun/tool_connections.h"
#include "lib/channel/channel.h"

namespace rankd {

// The launcher's end of the channel to each of a job's shepherds: output to the display, and our
// input to the nodes whose ranks read it. Each side is taken only as fast as the other consumes it.
class JobStreams {
 public:
  JobStreams(Loop& loop, JobLink& link, Display& display, ToolConnections& tools);

  // The job has its plan. Packets before that are dropped, and so sent again.
  void open(const JobRecord& job);
  void take_packet(const PacketView& packet);
  // The node has no shepherd for the job any more.
  void close_node(const JobRecord& job, uint32_t node);

 private:
  Channel& channel(JobId job, uint32_t node);
  Channel& channel(uint32_t node) { return channel(job_, node); }
  void tick();
  void read_input();
  void send_input(const std::string& message);

  Loop& loop_;
  JobLink& link_;
  Display& display_;
  ToolConnections& tools_;
  uint32_t node_count_ = 0;
  JobId job_;
  // Also to the shepherds of the jobs that it spawns.
  std::map<std::pair<JobId, uint32_t>, Channel> channels_;
  std::set<uint32_t> readers_;
  bool reading_ = false;
  bool prompts_end_with_input_ = false;
  Timer tick_timer_;
  Worker input_worker_;
};

}  // namespace rankd
