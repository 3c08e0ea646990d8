#include "lib/shepherd/wireup/wrappers.h"

#include <gtest/gtest.h>

#include "lib/base/core/text.h"
#include "lib/shepherd/wireup/container_variables.h"
#include "tests/unit/wireup_fixture.h"

namespace rankd {
namespace {

Wrappers wrappers_of(std::string_view line) {
  RankCommand command{.directory = "/"};
  for (const std::string_view word : split_words(line)) command.argv.emplace_back(word);
  return find_wrappers(command, Environment());
}

// The environment of a rank that inherits `inherited`, and to which rankd has given `own`.
Environment variables_under(std::string_view line, const std::vector<std::string>& own,
                            const std::vector<std::string>& inherited = {}) {
  wire::Launch launch = WiredJob::make_launch(0, 1, "job");
  launch.set_scratch("/dev/shm/job");
  Environment caller;
  caller.put_all(inherited);
  std::vector<std::string> entries = inherited;
  entries.insert(entries.end(), own.begin(), own.end());
  pass_into_container(wrappers_of(line), JobMap(launch), caller, entries);
  Environment variables;
  variables.put_all(entries);
  return variables;
}

TEST(Wrappers, PythonAndContainerEnginesMayCloseDescriptors) {
  for (const char* line : {"python3.11 a.py", "env /usr/bin/python", "sh -c 'podman run x'"})
    EXPECT_TRUE(wrappers_of(line).may_close_descriptors) << line;
  for (const char* line : {"/opt/python/bin/solver", "pythonic", "apptainer run docker://debian",
                           "podman run --preserve-fd=$PMI_FD x"}) {
    EXPECT_FALSE(wrappers_of(line).may_close_descriptors) << line;
  }
}

TEST(Wrappers, OnlyOptionsBeforeTheImageAreTheRuntimes) {
  for (const char* line : {"apptainer -q exec -B /a --nv -C x", "singularity run --compat x",
                           "apptainer exec -ecB/a x", "time apptainer exec --bind=/a -c -e x"}) {
    EXPECT_TRUE(wrappers_of(line).clears_environment) << line;
    EXPECT_TRUE(wrappers_of(line).hides_scratch) << line;
  }
  for (const char* line : {"apptainer exec x bash -ec true", "apptainer exec -B/etc x",
                           "apptainer exec --env -C x", "apptainer", "apptainer exec -B"}) {
    EXPECT_FALSE(wrappers_of(line).clears_environment) << line;
    EXPECT_FALSE(wrappers_of(line).hides_scratch) << line;
  }
}

TEST(ContainerVariables, AScriptCanStillChangeAllButTheWireUp) {
  const Environment got = variables_under("apptainer exec x", {"PMI_FD=10", "OMP_NUM_THREADS=2"});
  EXPECT_EQ(got.get("APPTAINERENV_PMI_FD"), "10");
  EXPECT_FALSE(got.get("APPTAINERENV_OMP_NUM_THREADS"));
  EXPECT_FALSE(got.get("SINGULARITYENV_PMI_FD"));
}

TEST(ContainerVariables, ACleanContainerGetsWhatRankdSetsButNotWhatTheCallerHad) {
  const Environment got =
      variables_under("singularity exec -e x", {"CUDA_VISIBLE_DEVICES=1", "OMP_NUM_THREADS=2"},
                      {"TOKEN=secret", "OMPI_MCA_pml=ob1", "APPTAINERENV_OMP_NUM_THREADS=7"});
  EXPECT_EQ(got.get("SINGULARITYENV_CUDA_VISIBLE_DEVICES"), "1");
  EXPECT_EQ(got.get("APPTAINERENV_OMPI_MCA_pml"), "ob1");
  EXPECT_EQ(got.get("APPTAINERENV_OMP_NUM_THREADS"), "7");
  EXPECT_FALSE(got.get("APPTAINERENV_TOKEN"));
}

TEST(ContainerVariables, TextThatTheRuntimeWouldEvaluateIsNotCopied) {
  const Environment got = variables_under("apptainer exec -e x", {"OMPI_ARGV=$(date)", "A.B=1"});
  EXPECT_FALSE(got.get("APPTAINERENV_OMPI_ARGV"));
  EXPECT_FALSE(got.get("APPTAINERENV_A.B"));
}

TEST(ContainerVariables, AnInnerJobKeepsNoneOfTheOuterJobsCopies) {
  const Environment outer = variables_under("apptainer exec -C x", {"PMI_FD=10"});
  EXPECT_TRUE(outer.get("APPTAINER_MOUNT"));
  EXPECT_EQ(variables_under("solver", {}, outer.entries()).entries(),
            std::vector<std::string>{"PMI_FD=10"});
}

TEST(ContainerVariables, TheUsersOwnMountsStayBesideTheScratchFolder) {
  const Environment outer = variables_under("apptainer exec -C x", {}, {"APPTAINER_MOUNT=mine"});
  EXPECT_EQ(outer.get("APPTAINER_MOUNT"),
            "mine\ntype=bind,\"source=/dev/shm/job\",destination=/tmp/.rankd");
  EXPECT_EQ(variables_under("solver", {}, outer.entries()).get("APPTAINER_MOUNT"), "mine");
}

}  // namespace
}  // namespace rankd
