#pragma once

#include <functional>

#include "lib/session/attempt/preload_sender.h"
#include "lib/session/attempt/run_context.h"

namespace rankd {

// Sends a sweep's preloaded files to its hosts once. The files come with a job of their own, which
// starts no process, takes up no core, and lasts until the sweep is over.
class PreloadJob {
 public:
  struct Callbacks {
    // Every host has the files.
    std::function<void()> on_ready;
    // The job is over, and the files are gone. The text says why.
    std::function<void(const std::string& why)> on_over;
    std::function<void(const std::string& message)> say;
  };

  PreloadJob(const RunContext& context, Callbacks callbacks);

  bool is_ready() const { return is_ready_; }
  AttachedJob& job() { return job_; }
  // Makes a task use the files, and keeps it to the hosts that have them.
  void serve(v1::JobSpec& task) const;

 private:
  void handle_event(const v1::JobEvent& event);

  const RunContext& context_;
  Callbacks callbacks_;
  AttachedJob job_;
  PreloadSender sender_;
  bool is_ready_ = false;
};

}  // namespace rankd
