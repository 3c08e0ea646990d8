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

// Answers what ranks ask beyond their own job: spawns, names, collectives of several jobs, and
// fetches, events and signals between jobs. A job reaches only the jobs of its own user. A request
// that can no longer succeed is refused, and not left waiting.
//
// Open requests are not stored, since shepherds repeat them after a restart. The effects of a
// request are stored.
class RankRequestServer {
 public:
  RankRequestServer(JobTable& jobs, NodeTable& nodes, Submissions& submissions,
                    NodeQuestions& questions, Deadlines& deadlines, Actions& actions,
                    const int64_t& now_ns)
      : jobs_(jobs),
        nodes_(nodes),
        submissions_(submissions),
        questions_(questions),
        deadlines_(deadlines),
        actions_(actions),
        now_ns_(now_ns) {}

  void restore(const Job& job, const std::vector<wire::RankRequestRecord>& records);

  // `node` is the index in the job's plan of the node whose shepherd asks.
  void handle_request(const Job& job, uint32_t node, wire::RankRequest request);
  // Answers each open request that can now be answered, or that has timed out. Almost any change
  // can settle a request, so the Controller calls this after each.
  void review();

 private:
  struct Shepherd {
    JobId job;
    uint32_t node = 0;
    auto operator<=>(const Shepherd&) const = default;
  };

  // A request's answer or its refusal. The optional is empty while the answer is not known.
  using Verdict = Result<std::optional<wire::Answer>>;

  struct Open {
    Shepherd asker;
    uint64_t serial = 0;
    uint32_t uid = 0;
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

  // A fetch of one rank's data, which the controller passes on to that rank's shepherd.
  struct Fetch {
    Fetch(NodeQuestions& table, Shepherd owner, wire::RankRequest request)
        : questions(table), target(owner), question(std::move(request)) {}
    Fetch(const Fetch&) = delete;
    ~Fetch() { questions.close(ticket); }

    NodeQuestions& questions;
    Shepherd target;
    wire::RankRequest question;
    // 0 until the question is sent, and again after the target's node has gone out of contact.
    NodeQuestions::Ticket ticket = 0;
    std::optional<wire::Answer> answer;
  };

  // What a user has open.
  struct Load {
    size_t rank_requests = 0;
    size_t bytes = 0;
  };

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
  void send_fetch(Fetch& fetch);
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
  NodeTable& nodes_;
  Submissions& submissions_;
  NodeQuestions& questions_;
  Deadlines& deadlines_;
  Actions& actions_;
  const int64_t& now_ns_;
  NameService names_{actions_};
  KeptAnswers kept_{actions_};
  // The open requests, by their shepherd and serial number.
  std::map<std::pair<Shepherd, uint64_t>, Open> open_;
  std::map<uint32_t, Load> load_of_user_;
  // The collectives that some member has not entered yet. The open requests of the members that
  // have entered keep a collective alive.
  std::map<std::string, std::weak_ptr<Collective>> collectives_;
  uint64_t last_collective_ = 0;
};

}  // namespace rankd
