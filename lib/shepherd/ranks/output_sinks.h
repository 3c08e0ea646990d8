// The three destinations of ranks' output: rankrun, a detached job's spool, and files in an output
// directory.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "lib/base/core/ids.h"
#include "lib/base/core/result.h"
#include "lib/base/os/fd.h"
#include "lib/base/sets/id_set.h"
#include "lib/net/channel/channel.h"

namespace rankd {

// A destination for batches of output. OutputCollector calls it on the loop's thread.
class OutputSink {
 public:
  virtual ~OutputSink() = default;

  // Called before each rank starts. `directory` is its output directory, if the job has one.
  virtual Result<> open(Rank /*rank*/, const std::string& /*directory*/) { return {}; }
  // Takes a serialized OutputBatch.
  virtual Result<> write(std::string batch) = 0;
  virtual bool has_room() const { return true; }
  // Whether nothing would be lost if the shepherd exited now.
  virtual bool is_flushed() const { return true; }
  // The size of the spool, for NodeProgress.output_end. Other sinks give 0.
  virtual uint64_t spool_bytes() const { return 0; }
};

std::unique_ptr<OutputSink> make_launcher_sink(Channel& channel);
std::unique_ptr<OutputSink> make_spool_sink(Fd spool, uint64_t limit_bytes);
// What to do with an output file that already exists. kSetAside renames it to NAME.1, or to the
// next free number.
enum class OldOutput { kReplace, kAppend, kSetAside };
std::unique_ptr<OutputSink> make_directory_sink(OldOutput old);
// Gives `shown` the output of `ranks` alone. `files`, which may be null, gets all output.
std::unique_ptr<OutputSink> make_selecting_sink(RankSet ranks, std::unique_ptr<OutputSink> shown,
                                                std::unique_ptr<OutputSink> files);

}  // namespace rankd
