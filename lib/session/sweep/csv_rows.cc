#include "lib/session/sweep/csv_rows.h"

#include <csv.h>

#include <algorithm>
#include <utility>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

// Owns a parser of libcsv, and the row that it is reading.
class CsvParser {
 public:
  explicit CsvParser(char separator) {
    csv_init(&parser_, CSV_STRICT);
    csv_set_delim(&parser_, separator);
    csv_set_space_func(&parser_, [](unsigned char /*letter*/) { return 0; });
    csv_set_blk_size(&parser_, 64 << 10);
  }
  CsvParser(const CsvParser&) = delete;
  ~CsvParser() { csv_free(&parser_); }

  // `line` has no line end.
  Result<> read_line(std::string_view line) {
    while (line.remove_prefix(feed(line)), !line.empty()) {
      if (csv_error(&parser_) != CSV_EPARSE) return fail("{}", csv_strerror(csv_error(&parser_)));
      if (is_inside_quotes())
        return fail("text follows a value's closing quote; write a quote inside quotes as \"\"");
      // A quote in a value that has none around it, as in 5" pipe, can only be text.
      csv_set_opts(&parser_, 0);
      line.remove_prefix(feed(line.substr(0, 1)));
      csv_set_opts(&parser_, CSV_STRICT);
    }
    feed("\n");
    return {};
  }

  bool is_inside_quotes() const { return parser_.quoted != 0; }
  std::vector<std::string> drain_cells() { return std::exchange(cells_, {}); }

 private:
  size_t feed(std::string_view bytes) {
    const auto add_cell = [](void* data, size_t size, void* self) {
      static_cast<CsvParser*>(self)->cells_.emplace_back(
          std::string_view(static_cast<const char*>(data), size));
    };
    return csv_parse(&parser_, bytes.data(), bytes.size(), add_cell, nullptr, this);
  }

  csv_parser parser_{};
  std::vector<std::string> cells_;
};

}  // namespace

Result<> for_each_csv_row(std::string_view text, char separator,
                          const std::function<Result<bool>(CsvRow& row)>& visit) {
  CsvParser parser(separator);
  CsvRow row;
  for (size_t number = 1; !text.empty(); ++number) {
    if (!parser.is_inside_quotes()) row.line = number;
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
    RANKD_TRY(within(std::to_string(row.line), parser.read_line(line)));
    if (parser.is_inside_quotes()) continue;
    row.cells = parser.drain_cells();
    if (std::ranges::all_of(row.cells, [](const std::string& cell) { return trim(cell).empty(); }))
      continue;
    if (!RANKD_TRY(within(std::to_string(row.line), visit(row)))) return {};
  }
  if (parser.is_inside_quotes()) return fail("{}: a value's closing quote is missing", row.line);
  return {};
}

}  // namespace rankd
