#pragma once

#include <functional>

#include "lib/base/core/ids.h"
#include "lib/base/loop/loop.h"
#include "rankd/wire/shepherd.pb.h"

namespace rankd {

// What a site does on a node before and after each job. Each callback comes from the loop, and
// never from inside the call.
class JobHooks {
 public:
  virtual ~JobHooks() = default;

  virtual void before(const wire::Launch& launch, std::function<void(Result<>)> on_done) = 0;
  // Call it once for each job, when the job has no process left or will get none. A before() that
  // is still running is cut short, and does not call back.
  virtual void after(JobId job, Task on_done) = 0;
};

}  // namespace rankd
