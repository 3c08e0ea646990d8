// The other launchers' options, variables and files, with and without their profiles.
#include <filesystem>

#include "lib/base/core/text.h"
#include "lib/cli/options/option_table.h"
#include "lib/model/command/inheritance.h"
#include "lib/model/formats/flux.h"
#include "tests/unit/command_line_fixture.h"

namespace rankd {
namespace {

using OtherLaunchers = CommandLine;
using Profiles = CommandLine;

TEST_F(Profiles, NameOnlyOptionsThatExist) {
  for (const LauncherProfile* each : imitated_launchers()) {
    for (const OptionAlias& alias : each->spellings)
      EXPECT_NE(find_option(alias.option), nullptr) << alias.name;
    for (const OptionAlias& alias : each->variables)
      EXPECT_NE(find_option(alias.option), nullptr) << alias.name;
  }
}

TEST_F(Profiles, HaveTheirLaunchersDefaults) {
  const auto defaults_of = [&](const LauncherProfile& chosen) {
    profile = &chosen;
    const v1::JobSpec spec = parse("a").spec;
    return std::tuple(spec.placement().dialect(), spec.ending().exit_policy(),
                      spec.ending().kill_on_bad_exit(), spec.placement().oversubscribe(),
                      spec.apps(0).placement().size(), spec.placement().stands_in());
  };
  using namespace v1;
  EXPECT_EQ(defaults_of(kRankrunProfile),
            std::tuple(DIALECT_OPENMPI, EXIT_POLICY_LOWEST_RANK, false, false, 0U, false));
  EXPECT_EQ(defaults_of(kOpenMpiProfile),
            std::tuple(DIALECT_OPENMPI, EXIT_POLICY_LOWEST_RANK, true, false, 0U, true));
  EXPECT_EQ(defaults_of(kMpichProfile),
            std::tuple(DIALECT_MPICH, EXIT_POLICY_OR, false, true, 1U, true));
  EXPECT_EQ(defaults_of(kIntelProfile),
            std::tuple(DIALECT_INTEL, EXIT_POLICY_OR, false, true, 0U, true));
  EXPECT_EQ(defaults_of(kPalsProfile),
            std::tuple(DIALECT_MPICH, EXIT_POLICY_MAX, true, true, 1U, true));
}

TEST_F(Profiles, LetOptionsOverruleTheirVariables) {
  profile = &kPalsProfile;
  caller.put_all(Words{"PALS_NRANKS=6", "PALS_LABEL=1", "PALS_ABORT_ON_FAILURE=0",
                       "PALS_HOSTFILE=/no/such/file"});
  EXPECT_THAT(refusal("a"), HasSubstr("/no/such/file"));
  const Invocation by_variables = parse("--hosts n1 a");
  EXPECT_EQ(by_variables.spec.apps(0).placement().size(), 6U);
  EXPECT_EQ(by_variables.lines.tag, TagStyle::kPattern);
  EXPECT_TRUE(by_variables.spec.ending().keep_going());
  const Invocation by_options = parse("--hosts n1 -n 2 --no-label --abort-on-failure a");
  EXPECT_EQ(by_options.spec.apps(0).placement().size(), 2U);
  EXPECT_EQ(by_options.lines.tag, TagStyle::kNone);
  EXPECT_FALSE(by_options.spec.ending().keep_going());
}

TEST_F(Profiles, AreFoundByTheFolderOfAnyLinkOnTheWay) {
  namespace fs = std::filesystem;
  const fs::path root = file + ".links";
  for (const char* folder : {"drop-in/intel", "other/intel"}) {
    fs::create_directories(root / folder);
    fs::create_symlink("/bin/true", root / folder / "mpirun");
  }
  fs::create_symlink("drop-in/intel/mpirun", root / "alias");
  EXPECT_EQ(&find_profile(root / "drop-in/intel/mpirun"), &kIntelProfile);
  EXPECT_EQ(&find_profile(root / "alias"), &kIntelProfile);
  EXPECT_EQ(&find_profile(root / "other/intel/mpirun"), &kRankrunProfile);
  fs::remove_all(root);
}

TEST_F(OtherLaunchers, TimesHaveUnitsOrAreClocks) {
  for (const auto& [text, milliseconds] :
       std::vector<std::pair<std::string, uint64_t>>{{"90", 90'000},
                                                     {"90s", 90'000},
                                                     {"0.0001", 1},
                                                     {"250ms", 250},
                                                     {"10m", 600'000},
                                                     {"2H", 7'200'000},
                                                     {"1h30m", 5'400'000},
                                                     {"1:30", 90'000},
                                                     {"1:30:00", 5'400'000},
                                                     {"1-0:00:01", 86'401'000},
                                                     {"1:0:0:1", 86'401'000}}) {
    EXPECT_EQ(parse("--timeout " + text + " a").spec.ending().timeout_ms(), milliseconds) << text;
    EXPECT_EQ(parse("--grace " + text + " a").spec.ending().grace_ms(), milliseconds) << text;
  }
  for (const std::string text : {"''", "m", "1:", "1-2", "1h30", "1e3", "inf", "1:2:3:4:5"})
    EXPECT_THAT(refusal("--timeout " + text + " a"), HasSubstr("is not a number of")) << text;
  EXPECT_THAT(refusal("--timeout 99999d a"), HasSubstr("above the limit"));
}

TEST_F(OtherLaunchers, OneSpellingMeansWhatItsLauncherMeans) {
  EXPECT_THAT(command_of(parse("-d 4 a"), 0).argv, ElementsAre("4", "a"));
  EXPECT_EQ(parse("-s all a").spec.streams().stdin_ranks(), "all");
  profile = &kPalsProfile;
  EXPECT_EQ(parse("-n2 -d4 a").spec.placement().layout().domains().size(), 4U);
  profile = &kOpenMpiProfile;
  EXPECT_TRUE(parse("-s a").preload.programs);
  profile = &kIntelProfile;
  EXPECT_THAT(variables_of(parse("-tune t.dat a"), 0), testing::Contains("I_MPI_TUNING_BIN=t.dat"));
}

TEST_F(OtherLaunchers, WhatCannotBeHonouredIsRefusedByName) {
  for (const OptionSpec& option : option_table()) {
    if (option.topic != OptionTopic::kRefused) continue;
    for (const std::string_view spelling : split(option.spellings, ' ')) {
      EXPECT_THAT(refusal(fmt::format("{} 1 a", spelling)),
                  HasSubstr(fmt::format("{} is not supported", spelling)));
    }
  }
  for (const auto& [line, message] : std::vector<std::pair<std::string, std::string>>{
           {"--gpu-bind list:0:1 a", "Use --gpus-per-rank"},
           {"--mem-bind list:0:1 a", "is not local"},
           {"--cpu-bind cores:2 a", "is not none, depth"},
           {"-binding colour=red a", "is not pin, cell"},
           {"--rtos stop-in-app a", "\"stop-in-app\" is not supported"},
           {"--rtos stop-in-init --stop-on-exec a", "not both"},
           {"-prepend-pattern %x a", "\"%x\" is not %r"},
           {"--detach -outfile o a", "neither --detach"},
           {"-H a@n1,b@n1 a", "n1 has two users"},
           {"-H -oProxyCommand=x@n1 a", "is not"},
           {"-umask 8 a", "octal"}}) {
    EXPECT_THAT(refusal(line), HasSubstr(message)) << line;
  }
}

TEST_F(OtherLaunchers, NoBindingOverrulesACountOfCores) {
  const v1::Layout layout = parse("--map-by node:PE=4 --bind-to none a").spec.placement().layout();
  EXPECT_TRUE(layout.has_unpinned());
  EXPECT_EQ(layout.cpus_per_rank(), 0U);
}

TEST_F(OtherLaunchers, IntelsToolsArePreloaded) {
  EXPECT_THAT(variables_of(parse("-check_mpi a"), 0), ElementsAre("LD_PRELOAD=libVTmc.so"));
}

TEST_F(OtherLaunchers, AColonAtTheEndStartsNoProgram) {
  EXPECT_EQ(parse("-n 1 a : -n 1 b :").spec.apps_size(), 2);
}

TEST_F(OtherLaunchers, AProfileIgnoresTheOtherLaunchersVariables) {
  caller.put_all(Words{"I_MPI_PIN_DOMAIN=socket", "RANKRUN_DIALECT=intel", "PALS_PPN=3"});
  EXPECT_TRUE(parse("a").spec.placement().layout().has_domains());
  profile = &kOpenMpiProfile;
  const v1::Placement placement = parse("a").spec.placement();
  EXPECT_FALSE(placement.layout().has_domains());
  EXPECT_EQ(placement.dialect(), v1::DIALECT_OPENMPI);
  EXPECT_EQ(placement.layout().mapping().ranks_per_node(), 0U);
}

TEST_F(OtherLaunchers, IntelsBindingIsItsVariables) {
  profile = &kIntelProfile;
  const std::string by_option =
      parse("-binding 'pin=yes; domain=numa;order=scatter' a").spec.placement().DebugString();
  caller.put_all(Words{"I_MPI_PIN_DOMAIN=numa", "I_MPI_PIN_ORDER=scatter"});
  EXPECT_EQ(parse("a").spec.placement().DebugString(), by_option);
  EXPECT_TRUE(parse("-binding pin=no a").spec.placement().layout().has_unpinned());
  EXPECT_THAT(parse("-binding map=3,1 a").spec.placement().layout().lists().cpus(),
              ElementsAre("3", "1"));
}

TEST_F(OtherLaunchers, VariablesCanBeExtendedAndRemoved) {
  caller.put_all(Words{"A=1", "B=1", "C=1"});
  EXPECT_THAT(variables_of(parse("--prepend-env A 0 --append-env 'B[,]' 2 --append-env D 4 "
                                 "--unset-env C a"),
                           0),
              ElementsAre("A=0:1", "B=1,2", "D=4"));
}

TEST_F(OtherLaunchers, TuneFilesYieldToVariablesAndOptions) {
  caller.put_all(Words{"OMPI_MCA_b=caller", "KEPT=1"});
  const Invocation run = parse("--mca a option --tune FILE app",
                               "\xef\xbb\xbf# tuned\r\n--mca a file -mca b file\r\n"
                               "c = 'x y'\r\nd=1\r\nd = 2\r\n-x E=\"5 6\" -x KEPT -x UNSET\r\n");
  EXPECT_THAT(variables_of(run, 0),
              ElementsAre("E=5 6", "KEPT=1", "OMPI_MCA_a=option", "OMPI_MCA_b=caller",
                          "OMPI_MCA_c=x y", "OMPI_MCA_d=2"));
  EXPECT_THAT(refusal("--tune FILE a", "a=1\nnonsense\n"), HasSubstr(":2: \"nonsense\" is not"));
}

TEST_F(OtherLaunchers, OnlyOpenMpisProfileReadsItsParameterFiles) {
  ASSERT_TRUE(write_file(file, "rmaps_base_mapping_policy = node\nplm_rsh_agent = krsh -x\n"));
  caller.set("OMPI_MCA_mca_base_param_files", file);
  const auto order = [&] { return parse("a").spec.placement().layout().mapping().order(); };
  EXPECT_EQ(order(), v1::Mapping::ORDER_SLOT);
  profile = &kOpenMpiProfile;
  EXPECT_EQ(order(), v1::Mapping::ORDER_NODE);
  EXPECT_THAT(parse("a").rsh, ElementsAre("krsh", "-x"));
  caller.set("PRTE_MCA_rmaps_default_mapping_policy", "slot");
  EXPECT_EQ(order(), v1::Mapping::ORDER_SLOT);

  ASSERT_TRUE(write_file(file, "\nhwloc_base_binding_policy = nowhere\n"));
  EXPECT_THAT(refusal("a"), HasSubstr(file + ":2: hwloc_base_binding_policy: \"nowhere\""));
}

TEST_F(OtherLaunchers, OpenMpisAgentYieldsToASchedulerUnlessPlmSaysNot) {
  profile = &kOpenMpiProfile;
  caller.put_all(Words{"SLURM_JOB_NODELIST=n1", "OMPI_MCA_plm_rsh_args=-p 2"});
  EXPECT_THAT(parse("a").rsh, IsEmpty());
  EXPECT_THAT(parse("-mca plm rsh a").rsh, ElementsAre("ssh", "-x", "-p", "2"));
  EXPECT_THAT(parse("-mca plm ^slurm a").rsh, ElementsAre("ssh", "-x", "-p", "2"));
  EXPECT_THAT(parse("-mca plm slurm a").rsh, IsEmpty());
}

TEST_F(OtherLaunchers, OpenMpisDefaultHostFileYieldsToAScheduler) {
  profile = &kOpenMpiProfile;
  EXPECT_THAT(parse("-mca orte_default_hostfile none a").spec.placement().hosts(), IsEmpty());
  EXPECT_EQ(parse("--default-hostfile FILE a", "n9").spec.placement().hosts_size(), 1);
  caller.set("SLURM_JOB_NODELIST", "n1");
  EXPECT_THAT(parse("--default-hostfile FILE a", "n9").spec.placement().hosts(), IsEmpty());
}

TEST_F(OtherLaunchers, HydrasStarterSettingsAreObeyed) {
  caller.set("HYDRA_LAUNCHER_EXTRA_ARGS", "--external-launcher");
  EXPECT_THAT(parse("--rsh ssh a").rsh, ElementsAre("ssh"));
  caller.set("HYDRA_LAUNCH_EXTRA_ARGS", "-o A=1");
  EXPECT_THAT(parse("a").rsh, ElementsAre("-", "-o", "A=1"));
  caller.set("HYDRA_LAUNCHER_EXEC", "/bin/rsh");
  EXPECT_THAT(parse("a").rsh, ElementsAre("/bin/rsh", "-o", "A=1"));
  EXPECT_THAT(parse("-bootstrap-exec x -bootstrap-exec-args '-p 2' a").rsh,
              ElementsAre("x", "-p", "2"));
  caller = {};
  caller.set("HYDRA_BOOTSTRAP", "rsh");
  EXPECT_THAT(parse("a").rsh, IsEmpty());
  EXPECT_THAT(parse("-launcher ssh a").rsh, ElementsAre("ssh", "-x"));
  profile = &kMpichProfile;
  EXPECT_THAT(parse("a").rsh, ElementsAre("rsh"));
}

TEST_F(OtherLaunchers, EachFolderReadsItsOwnPortsAndStarterArguments) {
  caller.put_all(Words{"MPIEXEC_PORT_RANGE=1:2", "I_MPI_PORT_RANGE=3:4"});
  profile = &kIntelProfile;
  EXPECT_EQ(parse("a").access.ports, "3-4");
  EXPECT_THAT(parse("-bootstrap-exec x a").rsh, ElementsAre("x", "-q", "-x"));
  EXPECT_THAT(parse("--rsh x a").rsh, ElementsAre("x"));
  profile = &kMpichProfile;
  EXPECT_EQ(parse("a").access.ports, "1-2");
  profile = &kOpenMpiProfile;
  EXPECT_EQ(parse("a").access.ports, "");
  ASSERT_TRUE(write_file(file, "n1 1 q\n"));
  caller.set("PE_HOSTFILE", file);
  EXPECT_THAT(parse("-mca plm_rsh_disable_qrsh 1 a").rsh, ElementsAre("ssh", "-x"));
}

TEST_F(OtherLaunchers, HostListsKeepUsersAndPorts) {
  const Invocation run = parse(
      "--hostfile FILE a", "al@n[1-2].site port=2222\nn3:2:user=bo\ncy@realm@[fd00::2]:4\nn4\n");
  EXPECT_EQ(with_login("n2", run.logins.find("n2")), "al@n2/2222");
  EXPECT_EQ(run.logins.find("N3.site"), (Login{"bo"}));
  EXPECT_EQ(run.logins.find("fd00::2"), (Login{"cy@realm"}));
  EXPECT_EQ(run.logins.find("n4"), Login());
  EXPECT_EQ(parse("-rf FILE a", "rank 0=di@n1 slot=0").logins.find("n1"), (Login{"di"}));
  EXPECT_THAT(refusal("--hostfile FILE a", "n1 port=70000"), HasSubstr("above the limit of 65535"));
}

TEST_F(OtherLaunchers, EachComponentOfASlurmJobHasItsOwnCounts) {
  caller.put_all(Words{"SLURM_JOB_NODELIST=n1", "SLURM_CPUS_PER_TASK=4",
                       "SLURM_JOB_NODELIST_HET_GROUP_0=n1", "SLURM_TASKS_PER_NODE_HET_GROUP_0=1",
                       "SLURM_CPUS_PER_TASK_HET_GROUP_0=4", "SLURM_JOB_NODELIST_HET_GROUP_1=n[2-3]",
                       "SLURM_TASKS_PER_NODE_HET_GROUP_1=2(x2)"});
  Words grants;
  const Invocation run = parse("a");
  for (const v1::HostGrant& grant : run.spec.placement().grant())
    grants.push_back(fmt::format("{} {}x{}", grant.name(), grant.slots(), grant.cpus_per_slot()));
  EXPECT_THAT(grants, ElementsAre("n1 1x4", "n2 2x0", "n3 2x0"));
}

TEST(HostVariables, AreThoseThatTheDocsList) {
  const std::string page = read_file(SOURCE_DIR "/docs/reference/rankrun.md").value();
  const size_t start = page.find("| Devices and scratch space");
  const std::string table = page.substr(start, page.find("| The account") - start);
  const std::vector<std::string_view> pieces = split(table, '`');
  EXPECT_GT(pieces.size(), 60U);
  for (size_t name = 1; name < pieces.size(); name += 2)
    EXPECT_TRUE(describes_a_host(pieces[name])) << pieces[name];
  EXPECT_FALSE(describes_a_host("SLURM_JOB_ID"));
}

TEST(Flux, GivesEachBrokersCoresAndGpus) {
  Words found;
  const auto brokers =
      parse_flux_resources("n[1-4]\n", "rank[0,3]/core[0-3,8],gpu[1-2] rank1/core5\n");
  for (const FluxBroker& broker : brokers.value())
    found.push_back(
        fmt::format("{} {} {} {}", broker.rank, broker.host, broker.cores, broker.gpus));
  EXPECT_THAT(found, ElementsAre("0 n1 5 1,2", "1 n2 1 ", "3 n4 5 1,2"));
  EXPECT_FALSE(parse_flux_resources("n1", "rank1/core0"));
}

}  // namespace
}  // namespace rankd
