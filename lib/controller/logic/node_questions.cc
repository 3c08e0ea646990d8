#include "lib/controller/logic/node_questions.h"

namespace rankd {

void NodeQuestions::close(Ticket ticket) {
  if (const auto entry = questions_.extract(ticket))
    by_respondent_.erase({entry.mapped().respondent, ticket});
}

const NodeQuestions::Question* NodeQuestions::find(Ticket ticket, Respondent sender) const {
  const auto found = questions_.find(ticket);
  if (found == questions_.end()) return nullptr;
  const Respondent& asked = found->second.respondent;
  if (asked.node == nullptr) sender.node = nullptr;
  return sender == asked ? &found->second : nullptr;
}

void NodeQuestions::node_gone(const Node& node) {
  std::vector<Ticket> tickets;
  for (const auto& [ticket, question] : questions_) {
    if (question.respondent.node == &node) tickets.push_back(ticket);
  }
  lose(tickets, Loss::kNodeOutOfContact);
}

void NodeQuestions::job_done(Respondent respondent) {
  std::vector<Ticket> tickets;
  for (auto entry = by_respondent_.lower_bound({respondent, 0});
       entry != by_respondent_.end() && entry->first == respondent; ++entry) {
    tickets.push_back(entry->second);
  }
  lose(tickets, Loss::kJobDone);
}

void NodeQuestions::lose(const std::vector<Ticket>& tickets, Loss loss) {
  for (const Ticket ticket : tickets) {
    const auto found = questions_.find(ticket);
    if (found == questions_.end()) continue;
    const OnLost on_lost = std::move(found->second.on_lost);
    close(ticket);
    on_lost(ticket, loss);
  }
}

}  // namespace rankd
