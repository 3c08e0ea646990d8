#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "lib/report/markup.h"

namespace rankd {

// Formats {"version": 1, "<list>": [...]}, where `describe` writes the fields of one item.
std::string to_json(std::string_view list, const auto& items, const auto& describe,
                    const std::function<void(Markup&)>& describe_whole = nullptr) {
  std::string text;
  const std::unique_ptr<Markup> json = Markup::json([&](std::string_view piece) { text += piece; });
  if (describe_whole) describe_whole(*json);
  json->begin_list(list);
  for (const auto& item : items) {
    json->begin_object("");
    describe(*json, item);
    json->end();
  }
  json->end();
  json->end();
  json->flush();
  return text;
}

}  // namespace rankd
