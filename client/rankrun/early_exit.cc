#include "client/rankrun/early_exit.h"

#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/base/os/fd.h"
#include "lib/model/job/exit_status.h"
#include "lib/report/report_file.h"

namespace rankd {

void say_now(const std::string& message) {
  write_all(STDERR_FILENO, message_line("rankrun", message));
}

int end_without_job(const ReportRequest& reports, const v1::JobResult& result) {
  say_now(result.message());
  const JobRecord no_job;
  if (!reports.file.empty()) {
    const Result<> written = write_report_file(reports.file, no_job, result);
    if (!written && written.error().message != result.message()) say_now(written.error().message);
  }
  if (reports.document) {
    DocumentWriter(*reports.document, [](std::string_view piece) {
      write_all(STDOUT_FILENO, piece);
    }).finish(no_job, result);
  }
  return result.exit_code();
}

int refuse(const ReportRequest& reports, const Error& error) {
  return end_without_job(reports, *result_with_failure(JobRecord(), error.message));
}

}  // namespace rankd
