#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/control/name_service.h"
#include "lib/control/requests.h"

namespace rankd {

// Answers what ranks ask beyond their own job: spawns, names, meetings of several jobs, and the
// fetches, events and signals between them. A job reaches only its own user's. Nothing here is
// stored, and an ask that can no longer succeed is refused rather than left waiting.
class Switchboard {
 public:
  Switchboard(JobTable& jobs, Requests& requests, const int64_t& now_ns)
      : jobs_(jobs), requests_(requests), now_ns_(now_ns) {}

  void take(const Node& node, wire::JobAsk message);
  // Settles the open asks that can be. Returns when the next one times out.
  int64_t review();
  // Its shepherds have been told that their asks are lost, so whoever waits for them is too.
  void node_gone(const Node& node);

 private:
  struct Shepherd {
    JobId job;
    uint32_t node = 0;
    auto operator<=>(const Shepherd&) const = default;
  };

  // Nothing while the answer is not known.
  using Verdict = Result<std::optional<wire::Answer>>;

  struct Open {
    Shepherd asker;
    uint64_t serial = 0;
    // Others without which it cannot succeed.
    std::set<Shepherd> needs;
    int64_t deadline_ns = kNever;
    std::function<Verdict()> check;
  };

  struct Meeting {
    std::map<JobId, RankSet> members;
    std::set<Shepherd> missing;
    wire::Answer answer;
  };

  Result<> dispatch(const Job& job, Open& open, wire::Ask ask);
  Result<> spawn(const Job& job, Open& open, const wire::Ask& ask);
  void look_up(const Job& job, Open& open, const wire::Ask::Lookup& request);
  Result<> meet(const Job& job, Open& open, const wire::Ask::Meet& request);
  Verdict check_meeting(const Meeting& meeting, JobId asker);
  Result<> fetch(const Job& job, Open& open, wire::Ask ask);
  void relay_event(const Job& job, uint32_t from, const wire::Ask& ask);
  Result<wire::Answer> survey(const Job& job, const std::string& name_space);
  Result<> signal(const Job& job, const wire::Ask& ask);

  Result<const Job*> find_job(const Job& asker, const std::string& name_space);
  bool is_gone(Shepherd shepherd);
  bool relay(const Job& job, uint32_t node, const wire::Ask& ask);
  void answer(const Open& open, Result<wire::Answer> result);

  JobTable& jobs_;
  Requests& requests_;
  const int64_t& now_ns_;
  NameService names_;
  std::list<Open> open_;
  // Those that still miss someone. Each is kept alive by the asks of those who have come.
  std::map<std::string, std::weak_ptr<Meeting>> meetings_;
  struct Relayed {
    Shepherd target;
    std::optional<wire::Answer> answer;
  };
  std::map<uint64_t, std::weak_ptr<Relayed>> fetches_;
  uint64_t last_number_ = 0;
};

}  // namespace rankd
