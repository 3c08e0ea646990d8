#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <utility>
#include <variant>
#include <vector>

#include "lib/base/core/ids.h"
#include "rankd/wire/node.pb.h"

namespace rankd {

struct Node;

// The questions that the controller has put to nodes, and that are still open: reads of spooled
// output, samples, `rankctl exec` sessions, and fetches of a rank's data. Each question has a
// ticket, which the asker sends with its message and the node returns with each answer.
//
// Users can forge their shepherds' messages. So an answer is delivered only if it has the type
// that the question expects, and comes from the question's respondent.
class NodeQuestions {
 public:
  using Ticket = uint64_t;

  // Who may answer a question.
  struct Respondent {
    // The job whose shepherd answers, or JobId() for the node's rankd.
    JobId job;
    // Null allows any of the job's nodes.
    const Node* node = nullptr;
    auto operator<=>(const Respondent&) const = default;
  };

  // Why a question will never be answered.
  enum class Loss { kNodeOutOfContact, kJobDone };
  using OnLost = std::function<void(Ticket, Loss)>;
  // The handler may move parts out of the answer.
  template <typename Answer>
  using OnAnswer = std::function<void(Ticket, Answer&)>;

  // Tickets count on from `now_ns`, so an answer to an earlier controller matches no question.
  explicit NodeQuestions(int64_t now_ns) : last_ticket_(now_ns) {}

  // The question takes any number of answers. It stays open until close(), or until just before
  // `on_lost` is called. Both handlers may open and close questions.
  template <typename Answer>
  Ticket open(Respondent respondent, OnAnswer<Answer> on_answer, OnLost on_lost) {
    questions_[++last_ticket_] = {respondent, std::move(on_answer), std::move(on_lost)};
    by_respondent_.emplace(respondent, last_ticket_);
    return last_ticket_;
  }
  // Does nothing for a question that is not open.
  void close(Ticket ticket);

  template <typename Answer>
  void deliver(Ticket ticket, Respondent sender, Answer& answer) {
    const Question* question = find(ticket, sender);
    if (question == nullptr) return;
    // The call goes through a copy, because the handler may close the question.
    if (const auto* handler = std::get_if<OnAnswer<Answer>>(&question->on_answer))
      OnAnswer<Answer>{*handler}(ticket, answer);
  }

  // Loses the questions that only this node could answer.
  void node_gone(const Node& node);
  // Loses the questions to a shepherd whose job is done on its node. With a null node, loses those
  // that any of the job's nodes could answer.
  void job_done(Respondent respondent);

 private:
  struct Question {
    Respondent respondent;
    std::variant<OnAnswer<wire::Reply>, OnAnswer<wire::Sample>, OnAnswer<wire::ExecReply>,
                 OnAnswer<wire::RankRequest::Fetched>>
        on_answer;
    OnLost on_lost;
  };

  const Question* find(Ticket ticket, Respondent sender) const;
  void lose(const std::vector<Ticket>& tickets, Loss loss);

  Ticket last_ticket_;
  std::map<Ticket, Question> questions_;
  std::set<std::pair<Respondent, Ticket>> by_respondent_;
};

}  // namespace rankd
