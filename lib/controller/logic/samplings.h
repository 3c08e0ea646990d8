#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "lib/controller/logic/job_table.h"
#include "lib/model/job/sample.h"

namespace rankd {

// Orders a job's nodes to sample its ranks, and gathers their answers. Every rank that was asked
// for is in the result, with the reason if it has no sample.
class Samplings {
 public:
  // The sample has its hosts filled in.
  using Done = std::function<void(wire::Sample)>;

  Samplings(JobTable& jobs, NodeTable& nodes, const int64_t& now_ns)
      : jobs_(jobs), nodes_(nodes), now_ns_(now_ns), last_ticket_(now_ns) {}

  // `order` has only its request. Unless this fails, review() calls `done` once, within the limit.
  Result<> begin(const Job& job, wire::SampleOrder order, Done done);
  void take(JobId job, const wire::Sample& sample);
  // Finishes what is whole or overdue, and gives the time for the next call.
  int64_t review();

 private:
  struct Open {
    JobId job;
    uint32_t uid = 0;
    RankSet ranks;
    NodeSet missing;
    SampleSum sum;
    int64_t deadline_ns = 0;
    int64_t next_look_ns = 0;
    Done done;
  };

  bool can_answer(const Job& job, NodeIndex node);
  wire::Sample complete(const Job& job, Open& open) const;

  JobTable& jobs_;
  NodeTable& nodes_;
  const int64_t& now_ns_;
  // It starts from the time, so that it differs from those of an earlier controller.
  uint64_t last_ticket_;
  std::map<uint64_t, Open> open_;
};

// Takes the stacks out of a sample.
v1::Stacks stacks_of(wire::Sample sample);

}  // namespace rankd
