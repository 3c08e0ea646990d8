#include "daemon/shepherd/last_words.h"

#include <fcntl.h>

#include <algorithm>

#include "lib/base/os/files.h"
#include "lib/shepherd/ranks/framework_variables.h"

namespace rankd {
namespace {

constexpr size_t kLargestErrorFile = 64 << 10;

}  // namespace

std::vector<wire::OutputBatch> collect_last_words(const JobMap& map, const Ranks& ranks,
                                                  const OutputCollector& output, bool was_stopped) {
  const v1::JobSpec& spec = map.launch.spec();
  std::vector<uint32_t> speakers = ranks.failed();
  // A task that runs out of time has failed with no failed rank. On several hosts, the stop might
  // be for another host's rank.
  if (speakers.empty() && was_stopped && spec.has_task() && map.hosts.size() == 1 &&
      std::max(spec.ending().timeout_ms(), spec.ending().idle_timeout_ms()) > 0) {
    speakers.push_back(0);
  }
  std::vector<wire::OutputBatch> batches;
  for (const uint32_t local : speakers) {
    wire::OutputBatch batch;
    wire::LastWords& words = *batch.add_last_words();
    const Rank rank = map.rank(local);
    words.set_stderr_tail(output.stderr_tail(map.output_rank(rank)));
    if (spec.environment_preset() == v1::ENVIRONMENT_PRESET_TORCH) {
      const std::string path = torch_error_file(map, rank);
      if (const Result<Fd> file = open_file(path, O_RDONLY | O_NONBLOCK))
        words.set_error_file(read_to_end(file->get(), path, kLargestErrorFile).value_or(""));
    }
    if (words.ByteSizeLong() == 0) continue;
    words.set_rank(rank.value);
    batches.push_back(std::move(batch));
  }
  return batches;
}

}  // namespace rankd
