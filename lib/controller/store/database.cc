#include "lib/controller/store/database.h"

namespace rankd {

int64_t Database::Row::number(int column) const {
  const Value found = value(column);
  return std::holds_alternative<int64_t>(found) ? std::get<int64_t>(found) : 0;
}

std::string_view Database::Row::bytes(int column) const {
  const Value found = value(column);
  return std::holds_alternative<std::string_view>(found) ? std::get<std::string_view>(found) : "";
}

Result<int64_t> Database::number(const char* sql, std::initializer_list<Value> values) {
  int64_t answer = 0;
  RANKD_TRY(run(sql, values, [&](const Row& row) -> Result<> {
    answer = row.number(0);
    return {};
  }));
  return answer;
}

Result<> Database::transact(const std::function<Result<>()>& work, Access access) {
  Result<> result = begin(access);
  if (result) result = work();
  if (result) result = run("COMMIT");
  if (!result) std::ignore = run("ROLLBACK");
  return result;
}

}  // namespace rankd
