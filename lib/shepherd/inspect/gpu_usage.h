// What each rank uses of its host's GPUs. Use these classes only on the loop's thread.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "lib/base/loop/connection.h"
#include "lib/shepherd/ranks/ranks.h"
#include "rankd/wire/inspection.pb.h"

namespace rankd {

// By local rank. A rank that uses no GPU has no entry.
using GpuUsageByRank = std::map<uint32_t, v1::GpuUsage>;

// Runs rankd-gpu-usage under a time limit, and finds the ranks' processes in its answer. Nothing is
// run unless one of those processes has opened a GPU's driver.
class GpuReader {
 public:
  using Done = std::function<void(const GpuUsageByRank&)>;

  GpuReader(Loop& loop, const Ranks& ranks, const v1::JobSpec& spec);
  GpuReader(const GpuReader&) = delete;
  ~GpuReader();

  // Calls back once, perhaps before it returns. Requests that overlap share one reading.
  void read(Done done);
  // Ends the reading that is under way, with no figures.
  void cancel();

 private:
  Result<> start_helper(const std::vector<std::string>& arguments);
  void handle_reply(std::string_view frame);
  void fail_reading(const std::string& why);
  void finish(const wire::GpuReading& reading);

  Loop& loop_;
  const Ranks& ranks_;
  const v1::JobSpec& spec_;
  std::vector<Done> waiting_;
  // The local rank of each process that has opened a driver, as of the start of the reading.
  std::map<pid_t, uint32_t> gpu_processes_;
  Child helper_;
  // The last helper ran out of time. It may be stuck in the driver, where SIGKILL cannot end it.
  bool was_late_ = false;
  std::optional<Connection> link_;
  Timer limit_timer_;
};

// Polls a GpuReader, and reports each rank's mean use and peak memory to Ranks. Polls become rarer
// as the job goes on.
class GpuUsageWatch {
 public:
  GpuUsageWatch(Loop& loop, Ranks& ranks, GpuReader& reader);

 private:
  struct Totals {
    v1::GpuUsage usage;
    // The time that the polls with a busy share stand for, and the busy part of that time.
    double measured_ms = 0;
    double busy_ms = 0;
  };

  void add(const GpuUsageByRank& reading);

  Ranks& ranks_;
  std::map<uint32_t, Totals> totals_;
  std::chrono::milliseconds gap_{500};
  Timer timer_;
};

}  // namespace rankd
