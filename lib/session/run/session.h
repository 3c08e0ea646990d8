#pragma once

#include <string>

namespace rankd {

// One run of rankrun that stays attached: a job with its retries, or a sweep. The caller starts it,
// runs the loop until RunContext::on_done is called, and then closes it.
//
// A session's threads may be blocked on rankrun's input or output, and destroying it waits for
// them. So rankrun exits without destroying its session.
class Session {
 public:
  virtual ~Session() = default;

  virtual void start() = 0;
  // Ends the session early, because its cluster will never come back.
  virtual void give_up(const std::string& reason) = 0;
  // Returns rankrun's exit code. It may run the loop for a moment, to tell tools of the end.
  virtual int close() = 0;
};

}  // namespace rankd
