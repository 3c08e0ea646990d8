// The other launchers' parameters and variables that change a result are obeyed, or refused by
// name.
#include "tests/unit/command_line_fixture.h"

namespace rankd {
namespace {

class ForeignVariables : public CommandLine {
 protected:
  // What the command line asks for, without the variables that it passes on.
  std::string meaning_of(const std::string& line) const {
    Invocation run = parse(line);
    run.spec.clear_environment();
    for (v1::App& app : *run.spec.mutable_apps()) app.clear_environment();
    return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {}", run.spec.ShortDebugString(),
                       run.is_dry_run(), run.report_bindings, run.display_map,
                       static_cast<int>(run.notices), static_cast<int>(run.lines.tag),
                       run.lines.timestamp, run.lines.merge_streams, run.temporary_root,
                       run.reports.document.has_value(), run.forwarded_signals.size(),
                       !run.needs_cluster.empty());
  }
};

TEST_F(ForeignVariables, MeanWhatTheirOptionsDo) {
  const std::pair<const char*, const char*> pairs[] = {
      {"OMPI_MCA_orte_tag_output=1", "--tag-output"},
      {"OMPI_MCA_orte_timestamp_output=true", "--timestamp-output"},
      {"OMPI_MCA_orte_xml_output=1", "--xml"},
      {"OMPI_MCA_iof_base_redirect_app_stderr_to_stdout=1", "--merge-stderr-to-stdout"},
      {"OMPI_MCA_orte_do_not_launch=1", "--dry-run"},
      {"OMPI_MCA_orte_execute_quiet=1", "--quiet"},
      {"OMPI_MCA_orte_tmpdir_base=/scratch", "--tmpdir /scratch"},
      {"PRTE_MCA_prte_local_tmpdir_base=/scratch", "--tmpdir /scratch"},
      {"OMPI_MCA_orte_enable_recovery=1", "--enable-recovery"},
      {"OMPI_MCA_orte_default_dash_host=n1:2,n2", "--host n1:2,n2"},
      {"OMPI_MCA_odls_base_sigkill_timeout=3", "--grace 3"},
      {"OMPI_MCA_ess_hnp_forward_signals=SIGWINCH", "--forward-signals WINCH"},
      {"OMPI_MCA_hwloc_base_report_bindings=1", "--report-bindings"},
      {"OMPI_MCA_hwloc_base_bind_to_socket=1", "--bind-to package"},
      {"OMPI_MCA_hwloc_base_slot_list=0-1", "--cpu-set 0-1"},
      {"OMPI_MCA_hwloc_base_mem_alloc_policy=local_only", "--mem-bind local"},
      {"OMPI_MCA_rmaps_base_pernode=1", "-ppn 1"},
      {"OMPI_MCA_rmaps_base_n_pernode=3", "-ppn 3"},
      {"OMPI_MCA_rmaps_base_n_persocket=2", "--map-by ppr:2:package"},
      {"OMPI_MCA_rmaps_base_pattern=2:numa", "--map-by ppr:2:numa"},
      {"OMPI_MCA_rmaps_base_bynode=1", "--map-by node"},
      {"OMPI_MCA_rmaps_base_display_map=1", "--display-map"},
      {"I_MPI_MPIEXEC_TIMEOUT=5", "--timeout 5"},
      {"I_MPI_JOB_TIMEOUT_SIGNAL=10", "--timeout-signal USR1"},
      {"I_MPI_FAULT_CONTINUE=on", "-disable-auto-cleanup"},
      {"I_MPI_HYDRA_NAMESERVER=n1:6392", "-nameserver n1:6392"},
  };
  const std::string plain = meaning_of("a");
  for (const auto& [variable, option] : pairs) {
    caller = {};
    const std::string by_option = meaning_of(fmt::format("{} a", option));
    EXPECT_NE(by_option, plain) << option;
    caller.put(variable);
    EXPECT_EQ(meaning_of("a"), by_option) << variable;
  }
}

TEST_F(ForeignVariables, ThatAreOffOrOverruledChangeNothing) {
  const std::string plain = meaning_of("-H n1 --map-by core a");
  for (const char* variable :
       {"OMPI_MCA_orte_tag_output=0", "OMPI_MCA_rmaps_base_pernode=false",
        "OMPI_MCA_rmaps_base_bynode=1", "OMPI_MCA_rmaps_base_no_oversubscribe=0",
        "OMPI_MCA_orte_default_dash_host=n2", "OMPI_MCA_orte_max_restarts=0",
        "OMPI_MCA_orte_max_vm_size=-1", "I_MPI_PIN_RESPECT_CPUSET=yes", "I_MPI_JOB_ABORT_SIGNAL=9",
        "OMPI_MCA_orte_allocation_required=0"}) {
    caller.put(variable);
    EXPECT_EQ(meaning_of("-H n1 --map-by core a"), plain) << variable;
  }
}

TEST_F(ForeignVariables, ThatCannotBeObeyedAreRefusedByName) {
  for (const std::string name :
       {"orte_allowed_exit_without_sync", "orte_max_restarts", "orte_max_vm_size", "orte_xterm",
        "hwloc_base_topo_file", "orte_allocation_required"}) {
    EXPECT_THAT(refusal("--mca " + name + " 1 a"), HasSubstr(name));
  }
  EXPECT_THAT(refusal("--mca orte_tag_output maybe a"), HasSubstr("orte_tag_output"));
  EXPECT_THAT(refusal("--forward-signals none a"), HasSubstr("\"none\" is not a signal"));
  EXPECT_THAT(refusal("--forward-signals USR1,KILL a"), HasSubstr("\"KILL\""));
  caller.put("I_MPI_PIN_RESPECT_CPUSET=0");
  EXPECT_THAT(refusal("a"), HasSubstr("I_MPI_PIN_RESPECT_CPUSET=0 is not supported"));
  profile = &kOpenMpiProfile;
  EXPECT_EQ(refusal("a"), "accepted");
}

TEST_F(ForeignVariables, MayNotChangeSrunsWork) {
  caller.put_all(Words{"SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=n1", "SLURM_TASKS_PER_NODE=1",
                       "OMPI_MCA_plm_slurm_args=--external-launcher"});
  EXPECT_EQ(refusal("a"), "accepted");
  EXPECT_THAT(refusal("--mca plm_slurm_args --container=x a"), HasSubstr("takes no --container"));
}

TEST_F(ForeignVariables, ChooseTheDelimiterOfOpenMpisList) {
  const Invocation run =
      parse("--mca mca_base_env_list 'A=1;2+B=3' --mca mca_base_env_list_delimiter + a");
  EXPECT_THAT(variables_of(run, 0), testing::IsSupersetOf({"A=1;2", "B=3"}));
}

TEST_F(ForeignVariables, NameHydrasFileOfDefaults) {
  profile = &kMpichProfile;
  caller.set("HYDRA_CONFIG_FILE", file);
  ASSERT_TRUE(write_file(file, "\xEF\xBB\xBF# site\r\n-genv A 1 -genv B 1\r\n-hosts n1\r\n"));
  const Invocation run = parse("-genv B 2 -hosts n2 a");
  EXPECT_THAT(variables_of(run, 0), testing::IsSupersetOf({"A=1", "B=2"}));
  ASSERT_EQ(run.spec.placement().hosts_size(), 1);
  EXPECT_EQ(run.spec.placement().hosts(0).name(), "n2");
  ASSERT_TRUE(write_file(file, "-n 2 ./other\n"));
  EXPECT_THAT(refusal("a"), HasSubstr("only options"));
}

}  // namespace
}  // namespace rankd
