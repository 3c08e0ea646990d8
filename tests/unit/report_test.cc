#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdio>
#include <random>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"
#include "lib/model/job/exit_status.h"
#include "lib/model/topology/topology.h"
#include "lib/report/document.h"
#include "lib/report/job_text.h"
#include "lib/report/line_merger.h"
#include "lib/report/placement_text.h"
#include "lib/report/report_file.h"
#include "tests/unit/report_fixture.h"

namespace rankd {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Job running_job(const std::string& spec = R"(apps { argv: "app" })") {
  Job job(plan_of({2, 2}), spec);
  job.start(0, 3);
  return job;
}

Job exited_job(const std::array<int, 4>& codes, const std::string& policy = "LOWEST_RANK") {
  Job job = running_job("apps { argv: 'app' } ending { exit_policy: EXIT_POLICY_" + policy + " }");
  for (uint32_t rank = 0; const int code : codes) job.exit(rank++, code);
  return job;
}

TEST(ExitReport, SaysNothingOnSuccessUnlessAsked) {
  EXPECT_EQ(exited_job({0, 0, 0, 0}).exit_report(), "");
  EXPECT_EQ(exited_job({0, 3, 0, 5}, "IGNORE").exit_report(), "");
  EXPECT_EQ(exited_job({0, 0, 0, 0}).exit_report(ExitReport::kHistogram), "ranks 0-3: 0\n");
}

TEST(ExitReport, NamesTheRankThatThePolicyChose) {
  EXPECT_EQ(exited_job({0, 3, 0, 5}).exit_report(),
            "rankrun: rank 1 on n1 (pid 4241) exited with code 3 after 3.1 s\n"
            "ranks 0,2: 0\nrank 1: 3\nrank 3: 5\n");
  EXPECT_THAT(exited_job({5, 3, 0, 5}, "HIGHEST_RANK").exit_report(), HasSubstr("rank 3 on n2"));
  EXPECT_EQ(exited_job({0, 3, 0, 5}).exit_report(ExitReport::kNone), "");
  EXPECT_THAT(exited_job({0, 3, 0, 5}).exit_report(ExitReport::kAll),
              HasSubstr("rank 2: 0 (on n2, pid 4242)\nrank 3: 5 (on n2, pid 4243)\n"));
}

TEST(ExitReport, NamesTheCauseAndTheRanksThatWereStopped) {
  Job job = running_job();
  job.end(2, "outcome: OUTCOME_SIGNALED signal: 11");
  EXPECT_EQ(job.exit_report(),
            "rankrun: rank 2 on n2 (pid 4242) was killed by SIGSEGV after 3.1 s; stopped ranks "
            "0-1,3\nranks 0-1,3: stopped\nrank 2: signaled SIGSEGV\n");
}

TEST(ExitReport, ExplainsEachAbnormalEnd) {
  for (const auto& [how, words] : std::vector<std::pair<std::string, std::string>>{
           {"OUTCOME_SIGNALED signal: 9 out_of_memory: true", "ran out of memory"},
           {"OUTCOME_UNFINALIZED code: 0", "without calling MPI_Finalize"},
           {"OUTCOME_MISSED_WIREUP code: 2", "code 2 without joining the other ranks"},
           {"OUTCOME_LOST detail: 'n1 is down'", "was lost after 3.1 s: n1 is down"}}) {
    Job job = running_job();
    job.end(1, "outcome: " + how);
    EXPECT_THAT(job.exit_report(), AllOf(HasSubstr("rank 1 on n1"), HasSubstr(words)));
  }
}

TEST(ExitReport, AlwaysReportsAnAbort) {
  Job job = running_job();
  job.end(3, "outcome: OUTCOME_ABORTED code: 0");
  EXPECT_THAT(job.exit_report(ExitReport::kNone), HasSubstr("called MPI_Abort with code 0"));
  EXPECT_EQ(job.record.result()->exit_code(), 0);

  Job second = running_job();
  second.end(0, "outcome: OUTCOME_SIGNALED signal: 11 time_ns: 2");
  second.end(3, "outcome: OUTCOME_ABORTED code: 256");
  EXPECT_EQ(second.exit_report(ExitReport::kNone),
            "rankrun: rank 3 on n2 (pid 4243) called MPI_Abort with code 256 after 3.1 s\n");
}

TEST(ExitReport, GivesOneLineWhenNoRankCouldStart) {
  Job job(plan_of({2, 2}));
  for (uint32_t rank = 0; rank < 4; ++rank) {
    job.end(rank, "outcome: OUTCOME_NOT_STARTED code: 127 detail: 'No such file'");
  }
  EXPECT_EQ(job.exit_report(), "rankrun: ranks 0-3 on n[1-2] could not start app: No such file\n");
}

TEST(ExitReport, GroupsWhatRanksWereDoingAtATimeout) {
  Job job = running_job("apps { argv: 'app' } ending { timeout_ms: 2500 }");
  job.apply("progress { wireup_began: true }");
  job.apply("stopping { reason: STOP_REASON_TIMEOUT }");
  for (const uint32_t rank : {0, 1, 3}) {
    job.end(rank, "outcome: OUTCOME_STOPPED phase: PHASE_IN_FENCE activity: 'sleeping'");
  }
  job.end(2, "outcome: OUTCOME_STOPPED activity: 'running'");
  EXPECT_EQ(job.exit_report(),
            "rankrun: the job reached its time limit of 2.5 s; stopped ranks 0-3\n"
            "rank 2 on n2: running, before MPI_Init\n"
            "ranks 0-1,3 on n[1-2]: sleeping, waiting for other ranks in a fence\n");
}

TEST(ExitReport, StaysShortForAHundredThousandRanks) {
  Job job(plan_of(std::vector<uint32_t>(1000, 100)));
  for (uint32_t rank = 0; rank < 100'000; ++rank) job.exit(rank, static_cast<int>(rank % 200));
  EXPECT_THAT(job.exit_report(), AllOf(HasSubstr(",... (500 in all): 1\n"), HasSubstr("192 more")));
  EXPECT_LT(job.exit_report().size(), 1000U);
  EXPECT_LT(job.exit_report(ExitReport::kHistogram).size(), 16'000U);
}

TEST(DescribeWait, FollowsALaunchThroughItsFences) {
  Job job(plan_of({2, 2}));
  job.start(0, 1);
  EXPECT_EQ(describe_wait(job.record), "waiting for ranks 2-3 on n2 to start");
  job.start(2, 3);
  EXPECT_EQ(describe_wait(job.record), "");
  job.apply("progress { node: 0 phases: ['', '', '0-1', ''] }");
  EXPECT_EQ(describe_wait(job.record), "waiting for ranks 2-3 on n2 to reach MPI_Init");
  job.apply("progress { node: 1 phases: ['', '3', '2', ''] }");
  EXPECT_EQ(describe_wait(job.record), "waiting for rank 3 on n2 to join the others in a fence");
  job.apply("progress { node: 1 phases: ['', '', '2-3', ''] }");
  EXPECT_EQ(describe_wait(job.record), "");
}

TEST(JobView, ListsPortsAndKeepsControlBytesOffTheTerminal) {
  Job job(plan_of({2}), R"(expand: true apps { argv: ["java", "-p=%{port}", "a b", "\033\377"] })");
  job.start(0, 1, 40000);
  job.exit(1, 3);
  EXPECT_THAT(
      collect([&](const TextSink& sink) { write_job_view(job.record, sink); }),
      HasSubstr("RANK  HOST  PID   CPUS  PORT   STATUS    COMMAND\n"
                "0     n1    4240  0     40000  running   java -p=40000 'a b' $'\\033\\377'\n"
                "1     n1    4241  1     40001  exited 3  java -p=40001"));
}

class PlacementText : public testing::Test {
 protected:
  std::string map_of(const v1::Plan& plan) const {
    return collect(
        [&](const TextSink& sink) { write_map(JobRecord::dry_run({}, plan), lookup, sink); });
  }

  std::shared_ptr<const Topology> machine = *Topology::from_description("package:2 core:2 pu:1");
  TopologyLookup lookup = [this](const std::string& /*host*/) { return machine.get(); };
};

TEST_F(PlacementText, DrawsTheRanksOnEachPackage) {
  EXPECT_EQ(map_of(plan_of({3, 1})),
            "4 ranks on 2 hosts, spread unevenly: 1 to 3 on each\n"
            "n1: 3 ranks (0-2)\n  package 0 (2 ranks): [0][1]\n  package 1 (1 rank): [2][.]\n"
            "n2: 1 rank (3)\n  package 0 (1 rank): [3][.]\n  package 1 (0 ranks): [.][.]\n");
  EXPECT_THAT(map_of(plan_of({2, 2})), HasSubstr("spread evenly: 2 on each"));
}

TEST_F(PlacementText, SummarizesAHugeJob) {
  const v1::Plan plan = plan_of(std::vector<uint32_t>(5000, 4));
  EXPECT_EQ(collect([&](const TextSink& sink) { write_plan(JobRecord::dry_run({}, plan), sink); }),
            "20000 ranks on 5000 hosts, spread evenly: 4 on each\n"
            "n[1-5000]: 4 ranks each, bound within CPUs 0-3\n"
            "This is a summary; --json lists every rank.\n");
  EXPECT_THAT(map_of(plan), AllOf(HasSubstr("bound alike: n[2-5000]\n"), Not(HasSubstr("n2:"))));
}

TEST_F(PlacementText, ReportsTheKernelsMaskRatherThanThePlans) {
  Job job(plan_of({2}));
  job.apply("progress { started { rank: 1 pid: 77 cpus: '2' } }");
  EXPECT_EQ(describe_binding(job.record, Rank(1), lookup),
            "rank 1 on n1 (pid 77) is bound to CPUs 2: [./.][B/.]\n");
}

v1::Output chunk_of(uint32_t rank, const std::string& data, v1::Stream stream = v1::STREAM_STDOUT) {
  v1::Output chunk;
  chunk.set_rank(rank);
  chunk.set_stream(stream);
  chunk.set_data(data);
  chunk.set_time_ns(86'400'123'456'789);
  return chunk;
}

class Document : public testing::TestWithParam<DocumentFormat> {
 protected:
  ~Document() override { unlink(path.c_str()); }

  // Has independent parsers validate the file and read these bytes back.
  void expect_valid(const std::string& output, const std::string& argv) const {
    const std::string command = fmt::format("'{}/tests/check_report.py' '{}'", SOURCE_DIR, path);
    // NOLINTNEXTLINE(bugprone-command-processor)
    FILE* checker = popen(command.c_str(), "r");
    const Result<std::string> read_back = read_file(fmt::format("/dev/fd/{}", fileno(checker)));
    EXPECT_EQ(pclose(checker), 0) << *read_file(path);
    const auto hex = [](const std::string& bytes) {
      return fmt::format("{:02x}", fmt::join(std::vector<uint8_t>(bytes.begin(), bytes.end()), ""));
    };
    EXPECT_EQ(*read_back, hex(output) + "\n" + hex(argv) + "\n");
  }

  // Whether the file has this field of the root.
  bool has(std::string_view name, std::string_view json_value) const {
    if (GetParam() == DocumentFormat::kJson) {
      return read_file(path)->contains(fmt::format("\n \"{}\": {}", name, json_value));
    }
    std::string value(json_value);
    std::erase(value, '"');
    return read_file(path)->contains(fmt::format("<{0}>{1}</{0}>", name, value));
  }

  std::string path = fmt::format("{}report-{}.{}", testing::TempDir(), getpid(),
                                 GetParam() == DocumentFormat::kJson ? "json" : "xml");
};

TEST_P(Document, KeepsEveryByteOfOutputAndArguments) {
  v1::Plan plan = plan_of({4, 4});
  plan.add_notices("a <notice> & \"more\"");
  *plan.mutable_bindings(0) = parsed<v1::Binding>(
      "cpus: '0,32' bound: true mems: '0' mem_policy: MEMORY_POLICY_BIND gpus: '1-2'");
  Job job(plan, R"(apps { argv: ["app", "\377\376", "", " <a>&\"\\\r\n", "\001", "é"] })");
  job.start(0, 6, 5000);
  job.end(0, "outcome: OUTCOME_EXITED code: 0 phase: PHASE_FINALIZED peak_memory_bytes: 4096");
  job.end(1, "outcome: OUTCOME_SIGNALED signal: 9 out_of_memory: true");
  job.end(2, "outcome: OUTCOME_ABORTED code: -1");
  job.end(3, "outcome: OUTCOME_UNFINALIZED code: 0");
  job.end(4, "outcome: OUTCOME_MISSED_WIREUP code: 0");
  job.end(5, R"(outcome: OUTCOME_LOST detail: "a \"b\"\n\001 <c> \357\277\277")");
  job.end(6, "outcome: OUTCOME_STOPPED phase: PHASE_IN_FENCE activity: 'sleeping'");
  job.end(7, "outcome: OUTCOME_NOT_STARTED code: 127");
  job.finish();

  std::vector<std::string> pieces = {"plain\n", "\r\n\t]]>", "a\0b"s, "\uFFFE",
                                     "€",       "\xe2\x82",  " "};
  std::mt19937 random(1);
  for (size_t length = 0; length < 40; ++length) {
    std::ranges::generate(pieces.emplace_back(length, 0), std::ref(random));
  }
  ASSERT_TRUE(write_file(path, collect([&](const TextSink& sink) {
                           DocumentWriter writer(GetParam(), sink);
                           for (const std::string& piece : pieces) writer.write(chunk_of(1, piece));
                           writer.finish(job.record);
                         })));
  expect_valid(fmt::to_string(fmt::join(pieces, "")), "app\0\377\376\0\0 <a>&\"\\\r\n\0\001\0é"s);
  EXPECT_TRUE(has("exit_code", "137"));
  EXPECT_TRUE(has("stop_reason", "\"rank-failed\""));
}

TEST_P(Document, DescribesARefusedLaunch) {
  ASSERT_TRUE(write_report_file(path, JobRecord(), "no host \"\377<\001\""));
  expect_valid("", "");
  EXPECT_TRUE(has("exit_code", "125"));
  EXPECT_TRUE(has("state", "\"refused\""));
}

TEST_P(Document, HasNoResultsBeforeTheEnd) {
  const auto spec = parsed<v1::JobSpec>("expand: true apps { argv: 'a%{local_size}' }");
  ASSERT_TRUE(write_report_file(path, JobRecord::dry_run(spec, plan_of({2, 1}))));
  expect_valid("", "a2");
  EXPECT_THAT(*read_file(path), Not(HasSubstr("exit_code")));
  ASSERT_TRUE(write_report_file(path, running_job().record));
  expect_valid("", "app");
  EXPECT_TRUE(has("state", "\"running\""));
}

TEST_P(Document, ReportsAFailureOfTheLauncherInMidJob) {
  ASSERT_TRUE(write_report_file(path, running_job().record, "the cluster is gone"));
  expect_valid("", "app");
  EXPECT_TRUE(has("exit_code", "125"));
  EXPECT_TRUE(has("message", "\"the cluster is gone\""));
}

TEST_P(Document, LeavesInSmallPieces) {
  size_t total = 0;
  DocumentWriter(GetParam(), [&](std::string_view piece) {
    EXPECT_LT(piece.size(), 100'000U);
    total += piece.size();
  }).finish(Job(plan_of({5000, 5000})).record);
  EXPECT_GT(total, 500'000U);
}

INSTANTIATE_TEST_SUITE_P(Both, Document,
                         testing::Values(DocumentFormat::kJson, DocumentFormat::kXml),
                         [](const auto& test) { return test.index == 0 ? "Json" : "Xml"; });

TEST(ReportFile, HasThePublishedFields) {
  Job job(plan_of({1}));
  job.exit(0, 3);
  job.finish();
  EXPECT_THAT(
      collect([&](const TextSink& sink) {
        DocumentWriter(DocumentFormat::kJson, sink).finish(job.record);
      }),
      AllOf(HasSubstr(R"("job": "17")"), HasSubstr(R"("cause": null)"),
            HasSubstr(R"({"outcome": "exited", "code": 3, "ranks": "0"})"),
            HasSubstr(R"({"rank": 0, "app": 0, "host": "n1", "cpus": "0", "bound": true)")));
}

TEST(ReportFile, FailsOnAFullDisk) {
  EXPECT_THAT(write_report_file("/dev/full", JobRecord()).error().message, HasSubstr("No space"));
}

struct Terminal {
  Terminal(LineStyle style, bool same_file)
      : merger(std::move(style), same_file,
               [this, same_file](v1::Stream stream, std::string_view bytes) {
                 (same_file || stream == v1::STREAM_STDOUT ? out : err) += bytes;
               }) {}

  std::string out;
  std::string err;
  LineMerger merger;
};

TEST(LineMerger, HandsOnAnUntaggedChunkWithoutACopy) {
  const v1::Output chunk = chunk_of(0, "\0\377 no newline"s);
  std::vector<const void*> seen;
  LineMerger merger({}, true,
                    [&](v1::Stream, std::string_view bytes) { seen.push_back(bytes.data()); });
  merger.write(chunk);
  merger.write(chunk);
  EXPECT_EQ(seen, std::vector<const void*>(2, chunk.data().data()));
}

TEST(LineMerger, AddsANewlineOnlyWhenAnotherRankWritesToTheSameFile) {
  for (const bool same_file : {false, true}) {
    Terminal terminal({}, same_file);
    terminal.merger.write(chunk_of(0, "10%"));
    terminal.merger.write(chunk_of(1, ""));
    terminal.merger.write(chunk_of(0, " 20%"));
    terminal.merger.write(chunk_of(1, "warning\n", v1::STREAM_STDERR));
    terminal.merger.write(chunk_of(0, " 30%"));
    terminal.merger.write(chunk_of(1, "done\n"));
    EXPECT_EQ(terminal.out, same_file ? "10% 20%\nwarning\n 30%\ndone\n" : "10% 20% 30%\ndone\n");
    EXPECT_EQ(terminal.err, same_file ? "" : "warning\n");
  }
}

v1::Output unfinished_chunk(uint32_t rank, const std::string& text) {
  v1::Output chunk = chunk_of(rank, text);
  chunk.set_unfinished(true);
  return chunk;
}

TEST(LineMerger, HoldsAnUnfinishedLineBackUnlessAPersonWatches) {
  for (const bool watched : {false, true}) {
    Terminal terminal({}, false);
    if (watched) terminal.merger.set_watched(v1::STREAM_STDOUT);
    terminal.merger.write(unfinished_chunk(0, "begun "));
    terminal.merger.write(chunk_of(1, "other\n"));
    terminal.merger.write(chunk_of(0, "ended\n"));
    EXPECT_EQ(terminal.out, watched ? "begun \nother\nended\n" : "other\nbegun ended\n");
  }
}

TEST(LineMerger, ShowsAPromptAtOnceAndKeepsItsLineWhole) {
  Terminal terminal({}, false);
  terminal.merger.set_prompting_ranks(RankSet::parse("0").value());
  terminal.merger.write(unfinished_chunk(0, "Name? "));
  terminal.merger.write(chunk_of(1, "other\n"));
  EXPECT_EQ(terminal.out, "Name? ");
  terminal.merger.write(chunk_of(0, "ok\n"));
  EXPECT_EQ(terminal.out, "Name? ok\nother\n");
}

TEST(LineMerger, WritesAHeldLineAtTheLimitOrWhenItsRankIsGone) {
  Terminal terminal({}, false);
  EXPECT_FALSE(terminal.merger.write(unfinished_chunk(1, "last words")));
  EXPECT_TRUE(
      terminal.merger.write(unfinished_chunk(0, std::string(LineMerger::kLongestLine, 'x'))));
  terminal.merger.end_all_lines();
  EXPECT_EQ(terminal.out.substr(LineMerger::kLongestLine), "\nlast words");
}

TEST(Printable, EscapesWhatCouldDriveATerminalAndKeepsOtherText) {
  EXPECT_EQ(printable("no\x1b[31m\nExit\t\r\x7f"), R"(no\x1b[31m\nExit\t\r\x7f)");
  EXPECT_EQ(printable("\xc2\x9b \xff"), R"(\xc2\x9b \xff)");
  EXPECT_EQ(printable("Größe 名"), "Größe 名");
}

TEST(LineMerger, PrefixesOnlyTheStartsOfLines) {
  Terminal terminal({.tag = TagStyle::kOpenMpi, .timestamp = true}, true);
  terminal.merger.write(chunk_of(3, "a\n\nb"));
  terminal.merger.write(chunk_of(3, "c\nd\n", v1::STREAM_STDERR));
  EXPECT_EQ(terminal.out,
            fmt::format("{0}<stdout>:a\n{0}<stdout>:\n{0}<stdout>:bc\n{0}<stderr>:d\n",
                        "1970-01-02T00:00:00.123Z [1,3]"));
}

TEST(LineMerger, ClosesALineBeforeAMessageOnlyIfTheyShareAFile) {
  for (const bool same_file : {false, true}) {
    Terminal terminal({}, same_file);
    terminal.merger.write(chunk_of(0, "binary"));
    terminal.merger.close_line();
    terminal.merger.close_line();
    EXPECT_EQ(terminal.out + terminal.err, same_file ? "binary\n" : "binary");
  }
}

TEST(LineMerger, MergesStderrIntoStdout) {
  Terminal terminal({.merge_streams = true}, false);
  terminal.merger.write(chunk_of(0, "a"));
  terminal.merger.write(chunk_of(1, "b\n", v1::STREAM_STDERR));
  EXPECT_EQ(terminal.out, "a\nb\n");
}

TEST(LineMerger, NeverMixesRanksOrLosesText) {
  std::mt19937 random(1);
  Terminal terminal({.tag = TagStyle::kHydra}, true);
  std::array<size_t, 4> written{};
  for (int round = 0; round < 5000; ++round) {
    const uint32_t rank = random() % written.size();
    const auto letter = static_cast<char>('a' + rank);
    std::string data(round == 0 ? 200'000 : random() % 6, letter);
    for (char& byte : data) byte = random() % 3 == 0 ? '\n' : letter;
    written[rank] += std::ranges::count(data, letter);
    terminal.merger.write(
        chunk_of(rank, data, random() % 2 ? v1::STREAM_STDOUT : v1::STREAM_STDERR));
  }
  terminal.merger.close_line();
  terminal.out.pop_back();
  for (const std::string_view line : split(terminal.out, '\n')) {
    const size_t rank = line.at(1) - '0';
    ASSERT_EQ(line, fmt::format("[{}] {}", rank, std::string(line.size() - 4, "abcd"[rank])));
    written.at(rank) -= line.size() - 4;
  }
  EXPECT_THAT(written, testing::Each(0));
}

}  // namespace
}  // namespace rankd
