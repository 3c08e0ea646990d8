// Jobs for the reports' tests, which no process has to run.
#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include "lib/model/job/exit_status.h"
#include "lib/report/job_text.h"

namespace rankd {

template <typename Message>
Message parsed(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

inline std::string collect(const std::function<void(const TextSink&)>& write) {
  std::string text;
  write([&](std::string_view piece) { text += piece; });
  return text;
}

// Hosts n1, n2, ... with this many consecutive ranks each. Local rank i is bound to CPU i.
inline v1::Plan plan_of(const std::vector<uint32_t>& counts) {
  v1::Plan plan;
  uint32_t size = 0;
  for (const uint32_t count : counts) {
    v1::NodePlan& node = *plan.add_nodes();
    node.set_host(fmt::format("n{}", plan.nodes_size()));
    for (uint32_t local = 0; local < count; ++local) {
      node.add_ranks(size++);
      node.add_bindings(local);
      if (std::cmp_less(local, plan.bindings_size())) continue;
      plan.add_bindings()->set_cpus(std::to_string(local));
      plan.mutable_bindings(static_cast<int>(local))->set_bound(true);
    }
  }
  plan.add_app_sizes(size);
  return plan;
}

// Job 17, driven by the events that a controller would log. Ranks start at 1 s.
class Job {
 public:
  explicit Job(const v1::Plan& plan, const std::string& spec = R"(apps { argv: "app" })") {
    apply("job: 17 time_ns: 1 submitted { owner { name: 'ada' } spec { " + spec + " } }");
    v1::JobEvent event;
    *event.mutable_planned() = plan;
    record.apply(event);
  }

  void apply(const std::string& event) { record.apply(parsed<v1::JobEvent>(event)); }

  void start(uint32_t first, uint32_t last, uint32_t first_port = 0) {
    for (uint32_t rank = first; rank <= last; ++rank) {
      v1::JobEvent event = progress_on(rank);
      v1::RankStart& start = *event.mutable_progress()->add_started();
      start.set_rank(rank);
      start.set_pid(4240 + rank);
      start.set_time_ns(1'000'000'000);
      start.set_port(first_port != 0 ? first_port + rank : 0);
      record.apply(event);
    }
  }

  void end(uint32_t rank, v1::RankEnd how) {
    how.set_rank(rank);
    if (how.time_ns() == 0) how.set_time_ns(4'100'000'000);
    v1::JobEvent event = progress_on(rank);
    *event.mutable_progress()->add_ended() = how;
    record.apply(event);
  }
  void end(uint32_t rank, const std::string& how) { end(rank, parsed<v1::RankEnd>(how)); }

  void exit(uint32_t rank, int code) {
    v1::RankEnd how;
    how.set_outcome(v1::OUTCOME_EXITED);
    how.set_code(code);
    end(rank, how);
  }

  // Stops the ranks that are left.
  void finish() {
    for (uint32_t rank = 0; rank < record.size(); ++rank) {
      if (!record.has_ended(Rank(rank))) end(rank, "outcome: OUTCOME_STOPPED signal: 15");
    }
    v1::JobEvent event;
    *event.mutable_ended() = aggregate(record);
    record.apply(event);
  }

  std::string exit_report(ExitReport level = ExitReport::kAuto) {
    if (!record.result()) finish();
    return collect(
        [&](const TextSink& sink) { write_exit_report(record, level, "rankrun", sink); });
  }

  JobRecord record;

 private:
  v1::JobEvent progress_on(uint32_t rank) const {
    v1::JobEvent event;
    event.mutable_progress()->set_node(record.place(Rank(rank)).node);
    return event;
  }
};

}  // namespace rankd
