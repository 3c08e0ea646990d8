#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lib/session/attempt/attached_job.h"
#include "lib/session/attempt/run_context.h"
#include "lib/session/debuggers/mpir_symbols.h"
#include "lib/session/debuggers/tool_connections.h"

namespace rankd {

// rankrun's support for debuggers: holding a launch, filling the MPIR table, and letting PMIx tools
// connect. A job that is not held gets the table and the tools' port only after it has run for a
// while, so a short job pays nothing for them. Use it only on the loop's thread.
class Debuggers {
 public:
  using Say = std::function<void(const std::string& message)>;

  // `spec` is about to be submitted. If a debugger has started rankrun, a hold is added to the
  // spec.
  Debuggers(const RunContext& context, v1::JobSpec& spec, AttachedJob& job, Say say);
  Debuggers(const Debuggers&) = delete;
  ~Debuggers();

  // Call it after each of the job's events.
  void review();
  // Whether the job is being debugged, so that ranks may be waiting for one that a person has
  // stopped.
  bool are_at_work() const { return job_.all_started() && is_debugged(); }

  ToolConnections& tools() { return tools_; }

 private:
  bool is_debugged() const { return hold_ != v1::HOLD_NONE || MPIR_being_debugged != 0; }
  const ProcessTable& table();
  void open_to_tools();
  void fill_mpir_table();

  AttachedJob& attached_;
  const JobRecord& job_;
  VerboseLog& verbose_;
  Say say_;
  // `hold_` is the hold that the user asked for. `is_held_for_mpir_` says that one was added for an
  // MPIR debugger instead.
  const v1::Hold hold_;
  const bool is_held_for_mpir_;
  ToolConnections tools_;
  std::unique_ptr<SessionTimer> age_timer_;
  bool has_lasted_ = false;
  bool is_open_ = false;
  std::optional<ProcessTable> table_;
  std::vector<MPIR_PROCDESC> mpir_rows_;
};

}  // namespace rankd
