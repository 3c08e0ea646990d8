#include "lib/model/command/expansion.h"

#include <array>
#include <utility>
#include <vector>

#include "lib/base/core/text.h"

namespace rankd {
namespace {

// A value is empty if it depends on the rank and no rank is given, as when a text is only checked.
using Value = std::optional<int64_t>;

Result<Value> calculate(Value left, char operation, Value right) {
  if ((operation == '/' || operation == '%') && right == 0) return fail("division by zero");
  if (!left || !right) return Value();
  int64_t result = 0;
  bool overflow = false;
  if (operation == '+') {
    overflow = __builtin_add_overflow(*left, *right, &result);
  } else if (operation == '-') {
    overflow = __builtin_sub_overflow(*left, *right, &result);
  } else if (operation == '*') {
    overflow = __builtin_mul_overflow(*left, *right, &result);
  } else if (*left == INT64_MIN && *right == -1) {
    overflow = true;
  } else {
    result = operation == '/' ? *left / *right : *left % *right;
  }
  if (overflow) return fail("the result does not fit in 64 bits");
  return result;
}

// Evaluates one expression by recursive descent. With a null context, it only checks the
// expression.
class Arithmetic {
 public:
  Arithmetic(std::string_view text, const RankContext* context) : rest_(text), context_(context) {}

  Result<Value> evaluate() {
    const Value value = RANKD_TRY(sum());
    if (!rest_.empty()) return fail("expected one of + - * / % before \"{}\"", rest_);
    return value;
  }

 private:
  static constexpr int kMaxDepth = 32;

  // Consumes the next character if it is one of `wanted`, and otherwise gives 0.
  char take(std::string_view wanted) {
    rest_ = trim(rest_);
    if (rest_.empty() || !wanted.contains(rest_.front())) return 0;
    return std::exchange(rest_, rest_.substr(1)).front();
  }

  Result<Value> sum() {
    Value value = RANKD_TRY(product());
    while (const char operation = take("+-")) {
      const Value right = RANKD_TRY(product());
      value = RANKD_TRY(calculate(value, operation, right));
    }
    return value;
  }

  Result<Value> product() {
    Value value = RANKD_TRY(factor());
    while (const char operation = take("*/%")) {
      const Value right = RANKD_TRY(factor());
      value = RANKD_TRY(calculate(value, operation, right));
    }
    return value;
  }

  Result<Value> factor() {
    const char opener = take("(-");
    if (opener == 0) return operand();
    if (++depth_ > kMaxDepth) return fail("it is nested more than {} deep", kMaxDepth);
    const Value inner = RANKD_TRY(opener == '(' ? sum() : factor());
    --depth_;
    if (opener == '-') return calculate(0, '-', inner);
    if (take(")") == 0) return fail("a \")\" is missing");
    return inner;
  }

  Result<Value> operand() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of("+-*/%() \t"));
    rest_.remove_prefix(word.size());
    if (word.empty()) return fail("a number or a name is missing");
    if (const Value number = parse_number<int64_t>(word)) return number;
    const RankContext rank = context_ != nullptr ? *context_ : RankContext();
    const std::array<std::pair<std::string_view, uint32_t>, 6> variables = {{
        {"rank", rank.rank.value},
        {"local_rank", rank.local_rank},
        {"size", rank.size},
        {"local_size", rank.local_size},
        {"node", rank.node},
        {"app", rank.app},
    }};
    for (const auto& [name, value] : variables) {
      if (name == word) return context_ != nullptr ? Value(value) : Value();
    }
    if (word == "host" || word == "job" || word == "port") {
      return fail("{0} takes no part in arithmetic; write %{{{0}}}", word);
    }
    return fail(
        "\"{}\" is not a whole number, rank, local_rank, size, local_size, node, app, host, job or "
        "port",
        word);
  }

  std::string_view rest_;
  const RankContext* context_;
  int depth_ = 0;
};

// What replaces %{inside}, or "" where that is not known.
Result<std::string> replacement(std::string_view inside, const RankContext* context) {
  const RankContext rank = context != nullptr ? *context : RankContext();
  const auto unless_zero = [](uint64_t number) {
    return number != 0 ? std::to_string(number) : std::string();
  };
  if (inside == "host") return std::string(rank.host);
  if (inside == "job") return unless_zero(rank.job.value);
  if (inside == "port") return unless_zero(rank.port);
  const Value value = RANKD_TRY(Arithmetic(inside, context).evaluate());
  return value ? std::to_string(*value) : std::string();
}

std::string value_for_task(std::string_view name, Placeholders kinds) {
  if (kinds.columns != nullptr) {
    if (const auto column = kinds.columns->find(name); column != kinds.columns->end())
      return column->second;
  }
  return name == "item" ? kinds.task->item() : std::to_string(kinds.task->index());
}

struct Expansion {
  // A placeholder of a rank as it was written, and the part of `text` that has replaced it.
  struct RankValue {
    std::string_view written;
    size_t start = 0;
    size_t end = 0;
  };

  void add_rank_value(std::string_view written, std::string_view value) {
    rank_values.push_back({written, text.size(), text.size() + value.size()});
    text += value;
  }

  std::string text;
  std::vector<RankValue> rank_values;
  bool has_port = false;
};

Result<Expansion> scan(std::string_view rest, Placeholders kinds, const RankContext* context) {
  Expansion result;
  for (size_t percent; (percent = rest.find('%')) != std::string_view::npos;) {
    result.text += rest.substr(0, percent);
    rest.remove_prefix(percent);
    size_t length = 2;
    if (const size_t matched = match_task_placeholder(rest, kinds); matched > 0) {
      length = matched;
      result.text += value_for_task(rest.substr(2, length - 3), kinds);
    } else if (kinds.braces && rest.starts_with("%{")) {
      length = rest.find('}') + 1;
      if (length == 0) return fail("\"{}\" has no \"}}\"; write %%{{ for a plain %{{", rest);
      const std::string_view whole = rest.substr(0, length);
      const std::string_view inside = trim(whole.substr(2, length - 3));
      const Result<std::string> value = replacement(inside, context);
      if (!value) return fail("{}: {}", whole, value.error().message);
      result.add_rank_value(whole, value->empty() ? whole : *value);
      result.has_port |= inside == "port";
    } else if (match_task_placeholder(rest.substr(1), kinds) > 0 ||
               (kinds.offset ? rest.starts_with("%%") : kinds.braces && rest.starts_with("%%{"))) {
      result.text += '%';
    } else if (kinds.offset && rest.starts_with("%t")) {
      result.add_rank_value("%t", std::to_string(context != nullptr ? context->rank.value : 0));
    } else if (kinds.offset && rest.starts_with("%o")) {
      result.add_rank_value("%o", std::to_string(*kinds.offset));
    } else {
      result.text += '%';
      length = 1;
    }
    rest.remove_prefix(length);
  }
  result.text += rest;
  return result;
}

}  // namespace

Result<std::string> expand(std::string_view text, Placeholders kinds, const RankContext& context) {
  return RANKD_TRY(scan(text, kinds, &context)).text;
}

Result<bool> check_placeholders(std::string_view text, Placeholders kinds) {
  return RANKD_TRY(scan(text, kinds, nullptr)).has_port;
}

Result<std::string> expand_for_task(std::string_view text, Placeholders kinds) {
  const Expansion expanded = RANKD_TRY(scan(text, kinds, nullptr));
  kinds.columns = nullptr;
  std::string result;
  size_t done = 0;
  for (const auto& [written, start, end] : expanded.rank_values) {
    result += escape_placeholders(expanded.text.substr(done, start - done), kinds);
    if (!kinds.offset && result.ends_with('%'))
      return fail("a value that ends in % cannot stand right before {}", written);
    result += written;
    done = end;
  }
  return result + escape_placeholders(expanded.text.substr(done), kinds);
}

size_t match_task_placeholder(std::string_view text, Placeholders kinds) {
  if (!text.starts_with("%{")) return 0;
  const std::string_view rest = text.substr(2, kLongestColumnName + 1);
  // A column's name may have braces of its own, as in T_{max}.
  for (size_t end = 0; (end = rest.find('}', end)) != std::string_view::npos; ++end) {
    const std::string_view name = rest.substr(0, end);
    if ((kinds.columns != nullptr && kinds.columns->contains(name)) ||
        (kinds.task != nullptr && (name == "item" || name == "task"))) {
      return end + 3;
    }
  }
  return 0;
}

std::string escape_placeholders(std::string_view text, Placeholders kinds) {
  std::string escaped;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.front() == '%' && (kinds.offset || (kinds.braces && text.starts_with("%{")) ||
                                match_task_placeholder(text, kinds) > 0)) {
      escaped += '%';
    }
    escaped += text.front();
  }
  return escaped;
}

}  // namespace rankd
