#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "lib/base/sets/id_set.h"
#include "lib/model/job/job_record.h"

namespace rankd {

// What a sweep's page needs to know of the attempts of this run: when and on which CPUs each ran,
// and what some of the failed ones have said. It takes 32 bytes for an attempt, and a bounded
// amount for the failures.
class AttemptLog {
 public:
  enum class End : uint8_t { kSucceeded, kStopped, kRetried, kFailed };

  // For each of an attempt's hosts, the CPUs that it held. They are empty if it shared them.
  using Place = std::vector<std::pair<std::string, CpuSet>>;

  struct Attempt {
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    // The log owns the place. It is empty if the attempt was never placed.
    const Place* place = nullptr;
    uint32_t task = 0;
    // Counts from 0.
    uint16_t number = 0;
    uint8_t exit_code = 0;
    End end = End::kSucceeded;
  };

  // A failed attempt in full. The texts are cut to a bounded length.
  struct Account {
    Attempt attempt;
    std::string hosts;
    std::string verdict;
    // These three are of the rank whose last words are quoted. `logs` is empty without
    // --output-dir.
    std::string command;
    std::string directory;
    std::vector<std::string> logs;
    // Lines with its stacks and last words.
    std::string words;
    bool is_first_of_its_kind = false;
  };

  // The failed tasks with one exit code, whose last lines differ only in numbers.
  struct FailureKind {
    uint8_t exit_code = 0;
    // The last line of the first task to fail, or its verdict if that task has said nothing.
    std::string last_line;
    std::vector<uint32_t> tasks;
  };

  // `verdict` is that of judge_task(). `now_ns` stands in for the times that the job lacks.
  void add(const JobRecord& job, const v1::JobResult& verdict, End end, int64_t now_ns);

  // In the order of their ends.
  const std::deque<Attempt>& attempts() const { return attempts_; }
  // The first failures, and then the first of each new kind.
  const std::vector<Account>& failures() const { return failures_; }
  // The first attempts that failed and were followed by another.
  const std::vector<Account>& retries() const { return retries_; }
  // Once there are too many kinds, a task of a new kind is in none.
  const std::vector<FailureKind>& kinds() const { return kinds_; }

 private:
  // Returns whether the task has begun a new kind.
  bool add_to_kind(const JobRecord& job, const v1::JobResult& verdict, const Attempt& attempt);

  std::deque<Attempt> attempts_;
  // By the hosts and CPUs as text.
  std::map<std::string, Place> places_;
  std::vector<Account> failures_;
  std::vector<Account> retries_;
  std::vector<FailureKind> kinds_;
  // Indexes into `kinds_`, by exit code and masked line.
  std::map<std::pair<uint8_t, std::string>, size_t> kind_indexes_;
};

}  // namespace rankd
