#include "lib/report/output_pattern.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>

#include "lib/base/core/text.h"
#include "lib/base/core/time.h"

namespace rankd {
namespace {

std::string local_date(int64_t time_ns) {
  const time_t seconds = time_ns / kSecond;
  tm date{};
  localtime_r(&seconds, &date);
  return fmt::format("{:%F %T}", date);
}

std::string pattern_field(char letter, const PatternFacts& job, const v1::Output& chunk) {
  // A spawned job's ranks are numbered after this job's, and their hosts are not known here.
  const bool is_ours = chunk.rank() < job.node_of.size();
  switch (letter) {
    case 'r':
      return std::to_string(chunk.rank());
    case 'R':
      return fmt::format("{:0{}}", chunk.rank(), std::to_string(job.node_of.size()).size());
    case 'h':
      return is_ours ? job.hosts[job.node_of[chunk.rank()]] : "spawned";
    case 'p':
      return std::to_string(is_ours ? job.node_of[chunk.rank()] : 0);
    case 'g':
      return "0";
    case 't':
      return std::to_string(std::max<int64_t>(chunk.time_ns() - job.start_ns, 0) / kSecond);
    case 'T':
      return local_date(chunk.time_ns());
    default:
      return "%";
  }
}

}  // namespace

PatternFacts::PatternFacts(const v1::Plan& plan, int64_t start_time_ns) : start_ns(start_time_ns) {
  for (const v1::NodePlan& node : plan.nodes()) {
    for (const uint32_t rank : node.ranks()) {
      node_of.resize(std::max<size_t>(node_of.size(), rank + 1));
      node_of[rank] = hosts.size();
    }
    hosts.push_back(node.host());
  }
}

Result<std::string> parse_output_pattern(std::string_view text, bool t_is_date) {
  std::string pattern(text);
  for (size_t at = 0; (at = pattern.find('%', at)) != std::string::npos; at += 2) {
    if (at + 1 == pattern.size() || !std::string_view("rRhpgtT%").contains(pattern[at + 1]))
      return fail("\"{}\" is not %r, %R, %h, %p, %g, %t, %T or %%", pattern.substr(at, 2));
    if (t_is_date && pattern[at + 1] == 't') pattern[at + 1] = 'T';
  }
  return pattern;
}

std::string literal_pattern(std::string_view text) {
  return fmt::to_string(fmt::join(split(text, '%'), "%%"));
}

std::string fill_pattern(std::string_view pattern, const PatternFacts& job,
                         const v1::Output& chunk) {
  std::string text;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '%') {
      text += pattern_field(pattern[++at], job, chunk);
    } else {
      text += pattern[at];
    }
  }
  return text;
}

}  // namespace rankd
