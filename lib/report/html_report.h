// A job's report as one self-contained HTML page with no script. The page does not grow with a wide
// job: identical nodes are drawn once, and neighbouring ranks share a bar.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/report/placement_text.h"

namespace rankd {

// `result` is as for DocumentWriter::finish().
std::string html_report(const JobRecord& job, const std::optional<v1::JobResult>& result,
                        const TopologyLookup& topology_of);

// Escapes any bytes for use in an element or a quoted attribute. Newlines are kept.
std::string html_text(std::string_view bytes);

// A whole page in the reports' style. `body` is HTML, and `title` is plain text.
std::string html_page(std::string_view title, std::string_view body);

}  // namespace rankd
