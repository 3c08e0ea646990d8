#include <gmock/gmock.h>

#include "lib/model/job/sample.h"
#include "lib/model/topology/topology.h"
#include "lib/report/html_report.h"
#include "tests/unit/report_fixture.h"

namespace rankd {
namespace {

wire::Sample sample_of(uint32_t first, uint32_t last, const std::string& function) {
  SampleSum sum;
  sum.add(parsed<v1::Stack>("frames { function: 'main' } frames { function: '" + function + "' }"),
          RankSet::parse(fmt::format("{}-{}", first, last)).value());
  return sum.to_message();
}

TEST(SampleSum, ItsSizeFollowsTheDistinctStacksAndRepeatsChangeNothing) {
  SampleSum sum;
  for (int round = 0; round < 2; ++round) {
    for (uint32_t node = 0; node < 1000; ++node)
      sum.add(sample_of(100 * node, 100 * node + 99, node == 7 ? "MPI_Recv" : "MPI_Barrier"));
  }
  EXPECT_EQ(sum.ranks().size(), 100'000U);
  EXPECT_LT(sum.to_message().ByteSizeLong(), 200U);
  EXPECT_THAT(sum.to_message().ShortDebugString(),
              testing::ContainsRegex("MPI_Barrier.*0-699,800-99999.*MPI_Recv.*700-799"));
}

std::string page_of(uint32_t nodes) {
  constexpr uint32_t kCores = 100;
  const auto topology = Topology::from_description("pack:2 core:50 pu:1").value();
  Job job(plan_of(std::vector(nodes, kCores)));
  job.start(0, nodes * kCores - 1);
  for (uint32_t rank = 0; rank < nodes * kCores; ++rank) {
    v1::RankEnd end;
    end.set_outcome(rank == 777 ? v1::OUTCOME_SIGNALED : v1::OUTCOME_EXITED);
    end.set_signal(rank == 777 ? SIGSEGV : 0);
    end.set_time_ns(4 * kSecond + rank % 997 * kMillisecond);
    end.set_cpu_ns(2 * kSecond + rank % 991 * kMillisecond);
    end.set_peak_memory_bytes(uint64_t{100 + rank % 83} << 20);
    job.end(rank, end);
  }
  job.finish();
  return html_report(job.record, job.record.result(),
                     [&](std::string_view /*host*/) { return topology.get(); });
}

TEST(HtmlReport, AHundredThousandRanksTakeNoMoreRoomThanAThousand) {
  const std::string wide = page_of(1000);
  EXPECT_LT(wide.size(), page_of(10).size() * 5 / 4);
  EXPECT_THAT(wide, testing::HasSubstr("rank 777 on n8"));
  EXPECT_THAT(wide, testing::HasSubstr("n[1-1000]"));
}

}  // namespace
}  // namespace rankd
