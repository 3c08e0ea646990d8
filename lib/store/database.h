#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "lib/base/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace rankd {

// One SQLite connection, for one thread at a time. It keeps the statements that it has prepared.
class Database {
 public:
  // Text is bound as a blob.
  using Value = std::variant<int64_t, std::string_view>;

  // One row of a result, which is valid only during the call that it is passed to. NULL reads as 0
  // or as empty.
  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t number(int column) const;
    std::string_view bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  static Result<Database> open(const std::string& path);

  // Runs any number of statements that have no parameters.
  Result<> execute(const char* script);
  // Runs one statement. `sql` must be a literal, because its address is the key of the prepared
  // statement.
  Result<> run(const char* sql, std::initializer_list<Value> values = {},
               const std::function<Result<>(const Row&)>& on_row = nullptr);
  // Runs a query, and gives the first column of its last row, or 0 if it has no row.
  Result<int64_t> number(const char* sql, std::initializer_list<Value> values = {});
  // Runs `work` in a transaction, which is rolled back if that fails.
  Result<> transact(const std::function<Result<>()>& work);

  const std::string& path() const { return path_; }

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  Failure failure() const;

  std::string path_;
  std::unique_ptr<sqlite3, Close> connection_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

}  // namespace rankd
