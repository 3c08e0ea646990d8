#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "lib/base/core/result.h"

namespace rankd {

// One connection to SQLite or PostgreSQL, for one thread at a time. The connection caches its
// prepared statements. A statement must be SQL that both databases understand, with parameters $1,
// $2 and so on, which first appear in that order.
class Database {
 public:
  // Text is bound as bytes.
  using Value = std::variant<int64_t, std::string_view, std::nullptr_t>;

  // One row of a result, which is valid only during the call that it is passed to.
  class Row {
   public:
    virtual ~Row() = default;
    virtual int size() const = 0;
    virtual Value value(int column) const = 0;
    // NULL reads as 0 or as empty.
    int64_t number(int column) const;
    std::string_view bytes(int column) const;
  };
  using OnRow = std::function<Result<>(const Row&)>;

  // A transaction that only reads sees one moment's state, and keeps no writer waiting.
  enum class Access { kRead, kWrite };

  // The table whose deleted and replaced rows are to leave the database's files.
  enum class Purge { kVariableKeys, kEvents };

  virtual ~Database() = default;

  // The database's name in error messages.
  virtual const std::string& name() const = 0;
  // Runs any number of statements that have no parameters.
  virtual Result<> execute(const char* script) = 0;
  // Runs one statement. `sql` must be a literal, because its address is the key of the prepared
  // statement.
  virtual Result<> run_with(const char* sql, std::span<const Value> values,
                            const OnRow& on_row) = 0;

  // As in Store. A server looks after its own disk.
  virtual Result<> reserve_room() { return {}; }
  // Rewrites the table, outside any transaction. Fails with kBusy while another connection can
  // still see the table's old rows.
  virtual Result<> purge(Purge table) = 0;

  Result<> run(const char* sql, std::initializer_list<Value> values = {},
               const OnRow& on_row = nullptr) {
    return run_with(sql, values, on_row);
  }
  // Runs a query, and gives the first column of its last row, or 0 if it has no row.
  Result<int64_t> number(const char* sql, std::initializer_list<Value> values = {});
  // Runs `work` in a transaction, which is rolled back if that fails.
  Result<> transact(const std::function<Result<>()>& work, Access access = Access::kWrite);

 private:
  virtual Result<> begin(Access access) = 0;
};

}  // namespace rankd
