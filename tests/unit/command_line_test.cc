#include <cstdlib>

#include "lib/base/core/text.h"
#include "lib/cli/options/help.h"
#include "lib/cli/options/suggestions.h"
#include "tests/unit/command_line_fixture.h"

namespace rankd {
namespace {

using testing::Not;

TEST_F(CommandLine, TakesOneDashOrTwoAndAnEqualsSign) {
  for (const char* line :
       {"-np 3 -timeout 1.5 a", "--np=3 --timeout=1.5 a", "--n 3 -timeout=1.5 a"}) {
    EXPECT_EQ(parse(line).spec.apps(0).placement().size(), 3U);
    EXPECT_EQ(parse(line).spec.ending().timeout_ms(), 1500U);
  }
}

TEST_F(CommandLine, RefusesTwoSizesForOneProgram) {
  EXPECT_THAT(refusal("-n 4 -c 2 a"), HasSubstr("-n and -c give one program two sizes"));
  EXPECT_THAT(refusal("-N 2 -ppn 4 a"), HasSubstr("two counts of ranks for each host"));
  EXPECT_EQ(refusal("-n 4 -np 4 a : -n 2 b"), "accepted");
  profile = &kOpenMpiProfile;
  EXPECT_EQ(parse("-n 4 -c 2 a").spec.apps(0).placement().size(), 2U);
}

TEST_F(CommandLine, ObeysOrRefusesWhatChangesWhereOrHowRanksRun) {
  for (const char* options :
       {"--launch-agent 'enter orted'", "--mca orte_launch_agent enter", "--max-vm-size 1",
        "--prtemca prte_launch_agent 'enter prted'", "--gpu-support false", "--exclusive",
        "--forward-signals none", "--forward-signals SIGUSR1,SIGKILL",
        "-launcher fork -hosts elsewhere", "-bootstrap slurm -hosts elsewhere"}) {
    EXPECT_NE(refusal(fmt::format("{} a", options)), "accepted") << options;
  }
  EXPECT_EQ(refusal("--launch-agent /opt/bin/orted --forward-signals USR1 -launcher fork a"),
            "accepted");
  EXPECT_THAT(parse("-launcher ssh a").rsh, ElementsAre("ssh", "-x"));
  EXPECT_TRUE(parse("--transfer a").preload.programs);
  EXPECT_THAT(command_of(parse("--mca orte_fork_agent 'enter box' a"), 0).argv,
              ElementsAre("enter", "box", "a"));
  EXPECT_THAT(variables_of(parse("--prefix /o --app-pmix-prefix /p a"), 0),
              ElementsAre("LD_LIBRARY_PATH=/p/lib:/o/lib", "PATH=/o/bin"));
  caller.put_all(Words{"SLURM_JOB_NODELIST=a,b", "SLURM_TASKS_PER_NODE=1(x2)"});
  EXPECT_THAT(refusal("-rmk user a"), HasSubstr("pass over the allocation"));
  EXPECT_EQ(refusal("-rmk user -hosts b -launcher slurm a"), "accepted");
}

TEST_F(CommandLine, KeepsOneHostListForAllLinesOfAnAppfile) {
  const Invocation run = parse("--host n[1-9] --app FILE", "-n 1 a\n-n 1 b\n");
  EXPECT_EQ(run.spec.placement().hosts_size(), 9);
  EXPECT_THAT(run.spec.apps(1).placement().hosts(), IsEmpty());
  EXPECT_THAT(refusal("--app FILE", "--host n1 a\n--host n[1-270000] b\n"),
              HasSubstr("give one list"));
}

TEST_F(CommandLine, LeavesTheProgramsWordsAlone) {
  const Invocation run = parse("-- -odd --help -n 2 -- '' a:b '\377 %{rank}'");
  EXPECT_EQ(run.action, Invocation::Action::kRun);
  EXPECT_EQ(command_of(run, 0).argv,
            (Words{"-odd", "--help", "-n", "2", "--", "", "a:b", "\377 %{rank}"}));
}

TEST_F(CommandLine, GivesEachProgramItsOwnSizeVariablesAndDirectory) {
  const Invocation run = parse("-gwdir /g -genv A 0 -n 1 -x A=1 -wdir /a a x : -n 3 -env B 2 b");
  EXPECT_EQ(run.spec.apps(1).placement().size(), 3U);
  EXPECT_THAT(command_of(run, 0, 0).argv, ElementsAre("a", "x"));
  EXPECT_THAT(variables_of(run, 0, 0), ElementsAre("A=1"));
  EXPECT_THAT(variables_of(run, 1, 1), ElementsAre("A=0", "B=2"));
  EXPECT_EQ(command_of(run, 0, 0).directory, "/a");
  EXPECT_EQ(command_of(run, 1, 1).directory, "/g");
}

TEST_F(CommandLine, SetsVariablesInEveryLaunchersWay) {
  caller.put_all(Words{"KEPT=1", "PATH=/bin"});
  const Invocation run = parse(
      "-genv A=a=b -genv B '' -env=C=-1 -x KEPT -x UNSET --mca btl self,tcp --pmixmca gds hash "
      "--path /opt -mca mca_base_env_list 'D=4;KEPT' --rank-env 1:A=mine app");
  EXPECT_THAT(
      variables_of(run, 0),
      ElementsAre("A=a=b", "B=", "C=-1", "D=4", "KEPT=1", "OMPI_MCA_btl=self,tcp",
                  "OMPI_MCA_mca_base_env_list=D=4;KEPT", "PATH=/opt:/bin", "PMIX_MCA_gds=hash"));
  EXPECT_EQ(variables_of(run, 1)[0], "A=mine");
}

TEST_F(CommandLine, FiltersTheCallersVariables) {
  caller.put_all(Words{"A=%{x}", "B1=1", "B2=2"});
  EXPECT_THAT(variables_of(parse("-genvnone -genv C 3 app"), 0), ElementsAre("C=3"));
  EXPECT_THAT(variables_of(parse("-genvnone -x 'B*' app"), 0), ElementsAre("B1=1", "B2=2"));
  EXPECT_THAT(variables_of(parse("-genvlist A -genvlist B2 app"), 0),
              ElementsAre("A=%{x}", "B2=2"));
  EXPECT_THAT(variables_of(parse("-genvexcl A,B2 app"), 0), ElementsAre("B1=1"));
  const Invocation run = parse("--expand -genv B1 9 -n 1 -envnone a : -n 1 b");
  EXPECT_THAT(variables_of(run, 0, 0), ElementsAre("B1=9"));
  EXPECT_THAT(variables_of(run, 1, 1), ElementsAre("A=%{x}", "B1=9", "B2=2"));
}

TEST_F(CommandLine, ExpandsTheVariablesThatItSetsAndNoOthers) {
  caller.put_all(Words{"A=%{rank}", "B=%{rank}"});
  EXPECT_THAT(variables_of(parse("-genv C %{rank} -x B --expand app"), 2),
              ElementsAre("A=%{rank}", "B=2", "C=2"));
}

TEST_F(CommandLine, WrapsRanks) {
  const Invocation run = parse(R"(--wrap '1:perf record -o "a b"' -gtool 'x -p=a:b:0-1; y:2' app)");
  EXPECT_THAT(command_of(run, 1).argv,
              ElementsAre("perf", "record", "-o", "a b", "x", "-p=a:b", "app"));
  EXPECT_THAT(command_of(run, 2).argv, ElementsAre("y", "app"));
  EXPECT_THAT(command_of(run, 3).argv, ElementsAre("app"));
}

TEST_F(CommandLine, ReadsEndingStreamsAndReports) {
  const Invocation run = parse(
      "--exit-code max --exit-report all --kill-on-bad-exit --grace 0 --mem-limit 1.5G -l --xml "
      "--stdin 1-2 --output timestamp,dir=Logs --report r.json --display bind --rsh 'ssh -p 2' a");
  EXPECT_EQ(run.spec.ending().exit_policy(), v1::EXIT_POLICY_MAX);
  EXPECT_TRUE(run.spec.ending().kill_on_bad_exit() && run.spec.ending().has_grace_ms());
  EXPECT_EQ(run.spec.memory_limit_bytes(), uint64_t{3} << 29);
  EXPECT_EQ(run.spec.streams().stdin_ranks(), "1-2");
  EXPECT_EQ(run.spec.streams().output_directory(), "Logs");
  EXPECT_EQ(run.exit_report, ExitReport::kAll);
  EXPECT_EQ(run.lines.tag, TagStyle::kHydra);
  EXPECT_TRUE(run.lines.timestamp && run.report_bindings && !run.display_map);
  EXPECT_EQ(run.reports.document, DocumentFormat::kXml);
  EXPECT_EQ(run.reports.file, "r.json");
  EXPECT_THAT(run.rsh, ElementsAre("ssh", "-p", "2"));
}

TEST_F(CommandLine, GivesInputToRankZeroOfAnAttachedJob) {
  EXPECT_EQ(parse("a").spec.streams().stdin_ranks(), "0");
  EXPECT_EQ(parse("--stdin none a").spec.streams().stdin_ranks(), "");
  EXPECT_EQ(parse("--detach a").spec.streams().stdin_ranks(), "");
}

TEST_F(CommandLine, LetsOptionsBeatOtherLaunchersVariables) {
  caller.put_all(Words{"MPIEXEC_TIMEOUT=7", "I_MPI_DEBUG=3"});
  EXPECT_EQ(parse("a").spec.ending().timeout_ms(), 7000U);
  EXPECT_EQ(parse("--timeout 0 a").spec.ending().timeout_ms(), 0U);
  EXPECT_FALSE(parse("a").report_bindings);
  EXPECT_TRUE(parse("-genv I_MPI_DEBUG 5,pid a").report_bindings);
  EXPECT_THAT(parse("-mca plm_rsh_agent 'ssh : rsh' -mca plm_rsh_args '-p 2' a").rsh,
              ElementsAre("ssh", "-p", "2"));
}

TEST_F(CommandLine, TakesTheDialectFromItsOptionOrItsVariable) {
  EXPECT_EQ(parse("a").spec.placement().dialect(), v1::DIALECT_OPENMPI);
  caller.set("RANKRUN_DIALECT", "intel");
  EXPECT_EQ(parse("a").spec.placement().dialect(), v1::DIALECT_INTEL);
  EXPECT_EQ(parse("--dialect mpich a").spec.placement().dialect(), v1::DIALECT_MPICH);
}

TEST_F(CommandLine, TakesHorovodsLine) {
  const Invocation run = parse(
      "--allow-run-as-root --tag-output -np 4 -H a:2,b:2 -bind-to none -map-by slot -mca pml ob1 "
      "-mca btl ^openib -x NCCL_DEBUG=INFO -x PATH python train.py --epochs 1");
  EXPECT_EQ(run.lines.tag, TagStyle::kOpenMpi);
  EXPECT_THAT(command_of(run, 0).argv, ElementsAre("python", "train.py", "--epochs", "1"));
}

TEST_F(CommandLine, ChangesNothingForOptionsWithNoEffect) {
  const std::string plain = parse("app").spec.DebugString();
  for (const OptionSpec& option : option_table()) {
    if (option.topic != OptionTopic::kNoEffect) continue;
    for (const std::string_view spelling : split(option.spellings, ' ')) {
      // These two refuse the values that would have an effect.
      std::string value = spelling == "--launch-agent" ? "orted" : "1";
      if (spelling == "--forward-signals") value = "USR1";
      const std::string line =
          fmt::format("{} {} app", spelling, option.value_count() == 1 ? value : "");
      EXPECT_EQ(parse(line).spec.DebugString(), plain) << line;
    }
  }
}

TEST_F(CommandLine, SaysWhatIsWrong) {
  for (const auto& [line, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "no program was given"},
           {"a : : b", "missing beside a \":\""},
           {"--hostfiel h a", "unknown option --hostfiel; did you mean --hostfile?"},
           {"--oversub a", "did you mean --oversubscribe?"},
           {"--zzzzzz a", "--help all lists the options"},
           {"- a", "unknown option -;"},
           {"--timeout", "--timeout must be followed by TIME"},
           {"--timeout 1y a", "--timeout: \"1y\" is not a number of seconds"},
           {"--grace -1 a", "is not a number of seconds"},
           {"--timeout nan a", "is not a number of seconds"},
           {"--json=yes a", "--json takes no value"},
           {"--json --xml a", "not both"},
           {"--mem-limit 512 a", "with a unit"},
           {"--exit-code first a", "lowest-rank, highest-rank, max or ignore"},
           {"--wrap gdb a", "RANKS:COMMAND"},
           {"--wrap 0: a", "is empty"},
           {"--rank-env 0:A a", "RANKS:NAME=VALUE"},
           {"-gtool gdb:0=attach a", "\"=attach\" is not supported"},
           {"--mca btl=self a b", "as two words"},
           {"--topology t.xml a", "add --dry-run"},
           {"--detach --stdin 0 a", "no standard input"},
           {"--app FILE a", "names all the programs"},
           {"--app /no/such/file", "/no/such/file"}}) {
    EXPECT_THAT(refusal(line), HasSubstr(message)) << line;
  }
}

TEST_F(CommandLine, KnowsTheReportsOfARefusedLine) {
  const ReportRequest reports =
      requested_reports(Words{"rankrun", "--json", "--report=r", "--bad"});
  EXPECT_EQ(reports.document, DocumentFormat::kJson);
  EXPECT_EQ(reports.file, "r");
}

TEST_F(CommandLine, ReadsAnAppFile) {
  const Invocation run = parse("-n 2 -x A=0 --app FILE",
                               "\xef\xbb\xbf# two programs\r\n-genv G 1\r\n\r\n"
                               "-n 1 -x A=1 a 'x #y' \\\r\n  \"q\\\"\" ':' # comment\r\n"
                               "\tb '' : -np 5 c");
  ASSERT_EQ(run.spec.apps_size(), 3);
  EXPECT_THAT(command_of(run, 0, 0).argv, ElementsAre("a", "x #y", "q\"", ":"));
  EXPECT_THAT(command_of(run, 1, 1).argv, ElementsAre("b", ""));
  EXPECT_THAT(variables_of(run, 0, 0), ElementsAre("A=1", "G=1"));
  EXPECT_THAT(variables_of(run, 1, 1), ElementsAre("A=0", "G=1"));
  for (int app = 0; const uint32_t size : {1, 2, 5}) {
    EXPECT_EQ(run.spec.apps(app++).placement().size(), size);
  }
}

TEST_F(CommandLine, NamesTheLineOfAFaultInAnAppFile) {
  EXPECT_THAT(refusal("--app FILE", "a\n\n--tiemout 1 b"), HasSubstr(file + ":3: unknown option"));
  EXPECT_THAT(refusal("--app FILE", "a\n-n two b"), HasSubstr(file + ":2: -n"));
  EXPECT_THAT(refusal("--app FILE", "a\n--grace x b"), HasSubstr(file + ":2: --grace"));
  EXPECT_THAT(refusal("--app FILE", "a 'b\n"), HasSubstr(":1: a ' is never closed"));
  EXPECT_THAT(refusal("--app FILE", "a\n-n 2\n"), HasSubstr(":2: there is no program"));
  EXPECT_THAT(refusal("--app FILE", "--app other"), HasSubstr("only on the command line"));
  EXPECT_THAT(refusal("--app FILE", "# nothing\n"), HasSubstr("no line names a program"));
}

TEST_F(CommandLine, ReadsAMultiProgFile) {
  const Invocation run = parse("--multi-prog FILE -n 5 --wrap 3:w",
                               "# ranks program\r\n* rest %t\r\n0, 2-3 a %t \"%o\" '%t' 5%\r\n");
  EXPECT_THAT(command_of(run, 3).argv, ElementsAre("w", "a", "3", "2", "%t", "5%"));
  EXPECT_THAT(command_of(run, 4).argv, ElementsAre("rest", "4"));
  EXPECT_EQ(parse("--multi-prog FILE", "1-6 a\n0 b").spec.apps(0).placement().size(), 7U);
}

TEST_F(CommandLine, NamesTheLineOfAFaultInAMultiProgFile) {
  EXPECT_THAT(refusal("--multi-prog FILE", "0-4 a\n9,2-3 b"),
              HasSubstr(":2: rank 2 already has a program, on line 1"));
  EXPECT_THAT(refusal("--multi-prog FILE", "* a\n* b"), HasSubstr(":2: only one line"));
  EXPECT_THAT(refusal("--multi-prog FILE", "0 a\n1"), HasSubstr(":2: there is no program"));
  EXPECT_THAT(refusal("--multi-prog FILE", "app x"), HasSubstr(":1: \"app\" is not a number"));
}

TEST_F(CommandLine, ShowsHelpAsToolsAskForIt) {
  EXPECT_EQ(parse("-h").action, Invocation::Action::kHelp);
  EXPECT_EQ(parse("-help all").help_topic, "all");
  EXPECT_EQ(parse("--help=sweeps").help_topic, "sweeps");
  EXPECT_EQ(parse("-V").action, Invocation::Action::kVersion);
}

TEST_F(CommandLine, FirstScreenOfHelpIsShortAndItsExamplesParse) {
  const std::string help = help_text("");
  EXPECT_LE(std::ranges::count(help, '\n'), 36);
  // Build tools look for this word.
  EXPECT_THAT(help, HasSubstr("--oversubscribe"));
  int examples = 0;
  for (const std::string_view line : split(help, '\n')) {
    EXPECT_LE(line.size(), 80U) << line;
    if (!line.starts_with("  rankrun ")) continue;
    std::string words(line.substr(10));
    if (const size_t at = words.find(" hosts "); at != std::string::npos)
      words.replace(at + 1, 5, "FILE");
    EXPECT_EQ(refusal(words, "n1\n"), "accepted");
    ++examples;
  }
  EXPECT_EQ(examples, 5);
}

TEST(Help, TheListedTopicsHoldEveryOption) {
  const std::string first = help_text("");
  std::string topics;
  for (std::string_view topic :
       split_words(std::string_view(first).substr(first.find("Topics:") + 7))) {
    if (topic.ends_with(',')) topic.remove_suffix(1);
    topics += help_text(topic);
  }
  EXPECT_THAT(topics, Not(HasSubstr("There is no help")));
  const std::string all = help_text("all");
  for (const OptionSpec& option : option_table()) {
    const std::string entry = help_text(fmt::format(
        "-{}", split(option.spellings, ' ')[0].substr(option.spellings.find_first_not_of('-'))));
    EXPECT_THAT(topics, HasSubstr(entry));
    EXPECT_THAT(all, HasSubstr(entry));
  }
  for (const std::string_view line : split(topics, '\n')) EXPECT_LE(line.size(), 80U) << line;
  EXPECT_THAT(help_text("sweeps"), testing::AllOf(HasSubstr("--array"), Not(HasSubstr("-demux"))));
  EXPECT_EQ(help_text("knitting"), "There is no help on \"knitting\".\n\n" + first);
}

TEST_F(CommandLine, SuggestsItsOwnOptionsForThoseOfSrunAndTorchrun) {
  EXPECT_EQ(refusal("--ntasks=4 a"), "--ntasks is an option of srun. Use -n N");
  for (const auto& [line, advice] : std::vector<std::pair<std::string, std::string>>{
           {"--ntasks-per-node 2", "-ppn N"},
           {"--cpus-per-task=2", "--cpus-per-rank N"},
           {"--gpus-per-task=1", "--gpus-per-rank N"},
           {"-w n1", "--host"},
           {"--time=10", "--timeout TIME"},
           {"--nproc_per_node=8", "torchrun. Use -ppn N"},
           {"--nnodes 2", "--hostfile"},
           {"--max-restarts 3", "--retries"},
           {"--max_restarts=3", "--retries N"},
           {"--rdzv-endpoint=n1:29400", "--env-preset torch"}}) {
    EXPECT_THAT(refusal(line + " a"), HasSubstr(advice)) << line;
  }
}

TEST(Suggestions, AreForOptionsThatRankrunLacksAndNameThoseThatItHas) {
  for (const Suggestion& suggestion : suggestions()) {
    for (const std::string_view spelling : split(suggestion.spellings, ' ')) {
      const OptionSpec* own = find_option(spelling);
      EXPECT_TRUE(own == nullptr || own->action.is_refused) << spelling;
    }
    for (std::string_view word : split_words(suggestion.advice)) {
      word = word.substr(0, word.find_first_of(",."));
      if (!word.starts_with('-') || find_suggestion(word) != nullptr) continue;
      EXPECT_NE(find_option(word), nullptr) << word;
    }
  }
}

TEST_F(CommandLine, CompletesOptionsButNotTheirValuesOrAProgramsArguments) {
  const auto offers = [&](std::string_view words, std::string_view expected) {
    EXPECT_TRUE(write_file(file, fmt::format("{}COMP_LINE='{}'; COMP_WORDS=($COMP_LINE)\n"
                                             "COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _rankrun\n"
                                             "[[ ${{COMPREPLY[*]}} == '{}' ]]\n",
                                             bash_completion(), words, expected)));
    // NOLINTNEXTLINE(bugprone-command-processor)
    return std::system(fmt::format("bash '{}'", file).c_str()) == 0;
  };
  EXPECT_TRUE(offers("rankrun -n 2 --mca a b --overs", "--oversubscribe"));
  EXPECT_TRUE(offers("rankrun app : --overs", "--oversubscribe"));
  EXPECT_TRUE(offers("rankrun app --overs", ""));
  EXPECT_TRUE(offers("rankrun --report --overs", ""));
}

TEST(OptionTable, HasEachSpellingOnce) {
  for (const OptionSpec& option : option_table()) {
    for (const std::string_view spelling : split(option.spellings, ' ')) {
      EXPECT_EQ(find_option(spelling), &option) << spelling;
    }
  }
}

TEST(OptionTable, HasARowForEachKeyThatAnOptionCanSet) {
  for (int key = 1; key < static_cast<int>(OptionKey::kPhysicalRankfile); ++key) {
    EXPECT_TRUE(std::ranges::any_of(option_table(), [&](const OptionSpec& option) {
      return option.action.key == OptionKey(key);
    })) << key;
  }
}

TEST(OptionTable, IsWhatTheDocsSay) {
  EXPECT_EQ(read_file(SOURCE_DIR "/docs/reference/options.md").value_or(""), options_page())
      << "build the target options_page";
}

}  // namespace
}  // namespace rankd
