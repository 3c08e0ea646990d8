#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "lib/controller/logic/job_table.h"
#include "lib/model/job/sample.h"

namespace rankd {

// Orders a job's nodes to sample its ranks' stacks or usage, and gathers the answers. The result
// has every requested rank: with its sample, or with the reason why there is none.
class Samplings {
 public:
  // The sample has its hosts filled in.
  using Done = std::function<void(wire::Sample)>;

  Samplings(JobTable& jobs, NodeTable& nodes, NodeQuestions& questions, Deadlines& deadlines,
            const int64_t& now_ns)
      : jobs_(jobs), nodes_(nodes), questions_(questions), deadlines_(deadlines), now_ns_(now_ns) {}

  // The caller sets only the `kind` of `order`. Unless this fails, `done` is called once, later,
  // and within the time limit for that kind of sample.
  Result<> begin(const Job& job, wire::SampleOrder order, Done done);
  // Handles the deadline kSample: finishes the sample if it is complete or overdue.
  void check(NodeQuestions::Ticket ticket);

 private:
  struct Open {
    JobId job;
    uint32_t uid = 0;
    RankSet ranks;
    NodeSet missing;
    SampleSum sum;
    int64_t deadline_ns = 0;
    Done done;
  };

  void add(NodeQuestions::Ticket ticket, const wire::Sample& sample);
  bool can_answer(const Job& job, NodeIndex node);
  wire::Sample complete(const Job& job, Open& open) const;

  JobTable& jobs_;
  NodeTable& nodes_;
  NodeQuestions& questions_;
  Deadlines& deadlines_;
  const int64_t& now_ns_;
  std::map<NodeQuestions::Ticket, Open> open_;
};

// Moves the stacks out of a sample.
v1::Stacks stacks_of(wire::Sample sample);

}  // namespace rankd
