// A job's life in words, for the daemons' debug log. The words never include a job's secrets, its
// variables or its output.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "rankd/wire/node.pb.h"

namespace rankd {

// Each gives a line such as "job 7 on n2: order to launch", or nothing for a message that is about
// no job. `node` is the node that the message goes to or comes from.
std::optional<std::string> trace_line(std::string_view node, const wire::ToNode& message);
std::optional<std::string> trace_line(std::string_view node, const wire::FromNode& message);
// Gives nothing for a progress event, since the node's own message has already been logged.
std::optional<std::string> trace_line(const v1::JobEvent& event);

}  // namespace rankd
