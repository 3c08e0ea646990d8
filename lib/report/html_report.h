// A job as one page of HTML, with no script and nothing to load. Its size does not grow with a wide
// job: like nodes are drawn once, and neighbouring ranks share a bar.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/report/placement_text.h"

namespace rankd {

// `result` is as for DocumentWriter::finish().
std::string html_report(const JobRecord& job, const std::optional<v1::JobResult>& result,
                        const TopologyLookup& topology_of);

// Any bytes as the text of an element or of a quoted attribute. Newlines are kept.
std::string html_text(std::string_view bytes);

// A whole page in the reports' style. `body` is HTML, and `title` is plain text.
std::string html_page(std::string_view title, std::string_view body);

}  // namespace rankd
