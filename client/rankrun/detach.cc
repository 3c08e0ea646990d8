#include "client/rankrun/detach.h"

#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/base/os/clock.h"
#include "lib/base/os/process.h"
#include "lib/model/job/retry_policy.h"
#include "lib/report/report_file.h"

namespace rankd {

Result<> detach(Loop& loop, JobLink& link, const Invocation& run) {
  wire::Request request;
  *request.mutable_submit_job()->mutable_spec() = run.spec;
  request.mutable_submit_job()->set_allocation(run.allocation);
  request.mutable_submit_job()->set_idempotency_key(random_hex(16));
  const v1::SubmitJobResponse answer = RANKD_TRY(link.call(loop, std::move(request))).submit_job();
  const uint64_t id = answer.job();
  if ((may_restart(run.spec) || run.spec.placement().spares() > 0) && !answer.knows_restarts()) {
    wire::Request cancel;
    cancel.mutable_cancel_job()->set_job(id);
    RANKD_TRY(link.call(loop, std::move(cancel)));
    return fail("the cluster's rankctld is too old to restart a detached job; upgrade it");
  }
  v1::JobEvent submitted;
  submitted.set_job(id);
  submitted.set_time_ns(wall_ns());
  *submitted.mutable_submitted()->mutable_spec() = run.spec;
  JobRecord job;
  job.apply(submitted);
  std::string text = fmt::format("{}\n", id);
  if (run.reports.document) {
    text.clear();
    DocumentWriter(*run.reports.document, [&](std::string_view piece) {
      text += piece;
    }).finish(job);
  }
  if (!write_all(STDOUT_FILENO, text)) return fail_errno("job {} runs, but stdout failed", id);
  return run.reports.file.empty() ? Result<>() : write_report_file(run.reports.file, job);
}

}  // namespace rankd
