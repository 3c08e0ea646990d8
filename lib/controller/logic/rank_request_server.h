#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lib/controller/logic/kept_answers.h"
#include "lib/controller/logic/name_service.h"
#include "lib/controller/logic/submissions.h"

namespace rankd {

// Answers what ranks ask beyond their own job: spawns, names, collectives of several jobs, and the
// fetches, events and signals between them. A job reaches only its own user's. A request that can
// no longer succeed is refused rather than left waiting.
//
// Open requests are not stored, since shepherds repeat them after a restart. What a request has
// done is.
class RankRequestServer {
 public:
  RankRequestServer(JobTable& jobs, Submissions& submissions, Actions& actions,
                    const int64_t& now_ns)
      : jobs_(jobs), submissions_(submissions), actions_(actions), now_ns_(now_ns) {}

  void restore(const Job& job, const std::vector<wire::RankRequestRecord>& records);

  void take(const Node& node, wire::JobRankRequest message);
  // Settles the open requests that can be. Returns when the next one times out.
  int64_t review();
  // Shepherds that do not repeat their requests have been told that those are lost, so whoever
  // waits for them is too.
  void node_gone(const Node& node);

 private:
  struct Shepherd {
    JobId job;
    uint32_t node = 0;
    auto operator<=>(const Shepherd&) const = default;
  };

  // A request's answer or its refusal. It holds nothing while the answer is not known.
  using Verdict = Result<std::optional<wire::Answer>>;

  struct Open {
    Shepherd asker;
    uint64_t serial = 0;
    uint32_t uid = 0;
    bool repeatable = false;
    // The request may change something, so a repeat must get the first answer.
    bool keeps_answer = false;
    // How much of the controller's memory the request takes.
    size_t bytes = 0;
    // The other shepherds without which the request cannot succeed.
    std::set<Shepherd> needs;
    int64_t deadline_ns = kNever;
    std::function<Verdict()> check;
  };

  struct Collective {
    std::map<JobId, RankSet> members;
    std::set<Shepherd> missing;
    wire::Answer answer;
  };

  // What a user has open.
  struct Load {
    size_t rank_requests = 0;
    size_t bytes = 0;
  };

  void handle_fetched(Shepherd from, const wire::RankRequest::Fetched& fetched);
  Result<> check_room(const Open& open);
  void add_open(Open open);
  void close_if(const std::function<bool(const Open&)>& is_settled);
  Verdict check_spawn(JobId child);
  Result<> dispatch(const Job& job, Open& open, wire::RankRequest request);
  Result<> spawn(const Job& job, Open& open, const wire::RankRequest& request);
  void look_up(const Job& job, Open& open, const wire::RankRequest::Lookup& request);
  Result<> enter_collective(const Job& job, Open& open,
                            const wire::RankRequest::Collective& request);
  Verdict check_collective(const Collective& collective, JobId asker);
  Result<> fetch(const Job& job, Open& open, wire::RankRequest request);
  void relay_event(const Job& job, uint32_t from, const wire::RankRequest& request);
  Result<wire::Answer> survey(const Job& job, const std::string& name_space);
  Result<> signal(const Job& job, const wire::RankRequest& request);

  Result<const Job*> find_job(const Job& asker, const std::string& name_space);
  bool is_gone(Shepherd shepherd);
  bool relay(const Job& job, uint32_t node, const wire::RankRequest& request);
  void answer(const Open& open, Result<wire::Answer> result);
  void keep(const Open& open, KeptAnswers::Outcome outcome);
  void send_answer(const Open& open, wire::Answer answer);

  JobTable& jobs_;
  Submissions& submissions_;
  Actions& actions_;
  const int64_t& now_ns_;
  NameService names_{actions_};
  KeptAnswers kept_{actions_};
  // The open requests, by their shepherd and serial number.
  std::map<std::pair<Shepherd, uint64_t>, Open> open_;
  std::map<uint32_t, Load> load_of_user_;
  // The collectives that not every member has entered. The open requests of those who have keep
  // each alive.
  std::map<std::string, std::weak_ptr<Collective>> collectives_;
  struct Relayed {
    Shepherd target;
    // The question has gone out on the link that the target's node has now.
    bool sent = false;
    std::optional<wire::Answer> answer;
  };
  std::map<uint64_t, std::weak_ptr<Relayed>> fetches_;
  // Counted from the clock, so that an answer to an earlier controller's question fits none.
  uint64_t last_ticket_ = now_ns_;
  uint64_t last_collective_ = 0;
};

}  // namespace rankd
