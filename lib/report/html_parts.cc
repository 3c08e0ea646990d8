#include "lib/report/html_parts.h"

#include <ranges>

#include "lib/base/core/text.h"
#include "lib/report/html_report.h"
#include "lib/report/last_words.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr size_t kMostProgramsListed = 16;
constexpr size_t kLongestCommandShown = 2000;
constexpr size_t kLongestUnbrokenCell = 24;

}  // namespace

std::string html_element(std::string_view name, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>\n", name, html_text(text));
}

std::string html_section(std::string_view heading, const std::string& content) {
  return content.empty() ? "" : html_element("h2", heading) + content;
}

std::string html_field(std::string_view label, std::string_view value) {
  return value.empty() ? "" : html_element("dt", label) + html_element("dd", printable(value));
}

std::string html_commands(const v1::JobSpec& spec) {
  std::string fields;
  for (const v1::App& app : spec.apps() | std::views::take(kMostProgramsListed)) {
    fields += html_field("Command", shortened(quote_words({app.argv().begin(), app.argv().end()}),
                                              kLongestCommandShown));
  }
  return fields;
}

std::string html_note(std::string_view text) {
  return "<p>" + html_element("small", text) + "</p>";
}

std::string html_table(std::span<const TableRow> rows) {
  std::string table = R"(<table class="list">)";
  for (const TableRow& row : rows) {
    table += "<tr>";
    for (const std::string& cell : row) {
      table += cell.size() > kLongestUnbrokenCell
                   ? fmt::format(R"(<td class="long">{}</td>)", html_text(printable(cell)))
                   : html_element(&row == rows.data() ? "th" : "td", printable(cell));
    }
    table += "</tr>";
  }
  return table + "</table>\n";
}

}  // namespace rankd
