// The file that --report names: a document without output, in XML if the name ends in ".xml" and
// otherwise in JSON.
//
// It is written under another name and then renamed, so it appears whole or not at all. A pipe, a
// device, and a file in a folder that cannot be written to are written in place.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/base/result.h"
#include "lib/job/job_record.h"

namespace rankd {

// Whether the report could be written. It leaves nothing, and changes no file.
Result<> check_report_file(const std::string& path);

// The last arguments are those of DocumentWriter::finish().
Result<> write_report_file(const std::string& path, const JobRecord& job,
                           std::string_view failure = {});
Result<> write_report_file(const std::string& path, const JobRecord& job,
                           const std::optional<v1::JobResult>& result);

}  // namespace rankd
