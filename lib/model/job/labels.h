// The labels of jobs and allocations.
#pragma once

#include <google/protobuf/map.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "lib/base/core/result.h"
#include "lib/base/core/text.h"

namespace rankd {

using Labels = google::protobuf::Map<std::string, std::string>;

inline Result<> check_labels(const Labels& labels) {
  if (labels.size() > 32) return fail("there may be at most 32 labels");
  for (const auto& [key, value] : labels) {
    if (key.empty() || key.size() > 63) return fail("a label's key must have 1 to 63 bytes");
    if (value.size() > 255) return fail("the label \"{}\" has more than 255 bytes", key);
  }
  return {};
}

// Adds a label that is written as KEY=VALUE.
inline Result<> add_label(std::string_view text, Labels& labels) {
  const size_t sign = text.find('=');
  if (sign == std::string_view::npos) return fail("\"{}\" is not KEY=VALUE", text);
  labels[to_valid_utf8(text.substr(0, sign))] = to_valid_utf8(text.substr(sign + 1));
  return check_labels(labels);
}

inline bool has_labels(const Labels& labels, const Labels& wanted) {
  return std::all_of(wanted.begin(), wanted.end(), [&](const auto& label) {
    const auto found = labels.find(label.first);
    return found != labels.end() && found->second == label.second;
  });
}

}  // namespace rankd
