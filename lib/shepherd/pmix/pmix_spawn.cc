// The upcall behind PMIx_Spawn and MPI_Comm_spawn.
#include <algorithm>
#include <array>

#include "lib/base/core/text.h"
#include "lib/shepherd/pmix/pmix_host.h"
#include "lib/shepherd/wireup/spawn_request.h"

namespace rankd {
namespace {

// Libraries pass their whole environment to a spawn. These variables describe the parent's own
// server and job, and are dropped.
constexpr auto kConnectionVariables = std::to_array<std::string_view>(
    {"PMIX_NAMESPACE=", "PMIX_RANK=", "PMIX_ID=", "PMIX_SERVER_",
     "PMIX_SYSTEM_TMPDIR=", "PMIX_HOSTNAME=", "PMIX_VERSION=", "PMIX_SECURITY_MODE=",
     "PMIX_BFROP_BUFFER_TYPE=", "PMIX_GDS_MODULE=", "PMIX_PTL_MODULE=", "PMIX_DSTORE_"});

struct Directive {
  std::string_view key;
  std::string SpawnDirectives::* value;
};

constexpr auto kDirectives =
    std::to_array<Directive>({{PMIX_HOST, &SpawnDirectives::hosts},
                              {PMIX_ADD_HOST, &SpawnDirectives::hosts},
                              {PMIX_HOSTFILE, &SpawnDirectives::host_file},
                              {PMIX_ADD_HOSTFILE, &SpawnDirectives::host_file},
                              {PMIX_MAPBY, &SpawnDirectives::map_by},
                              {PMIX_RANKBY, &SpawnDirectives::rank_by},
                              {PMIX_BINDTO, &SpawnDirectives::bind_to},
                              {PMIX_PPR, &SpawnDirectives::ppr},
                              {PMIX_WDIR, &SpawnDirectives::directory},
                              {PMIX_PREFIX, &SpawnDirectives::path},
                              // PMIx has no attributes for these keys of MPI's.
                              {"path", &SpawnDirectives::path},
                              {"soft", &SpawnDirectives::soft}});

// A program as the upcall describes it, in values that outlive the upcall.
struct SpawnedProgram {
  v1::App app;
  uint32_t size = 0;
  SpawnDirectives directives;
  // The key of a directive that is marked as required, and that rankd does not know.
  std::string unmet;
};

void handle_directive(const pmix_info_t& info, SpawnedProgram& program) {
  const std::string_view key = info.key;
  const pmix_value_t& value = info.value;
  const auto* known = std::ranges::find(kDirectives, key, &Directive::key);
  if (known != kDirectives.end() && value.type == PMIX_STRING && value.data.string != nullptr) {
    program.directives.*known->value = value.data.string;
  } else if (key == PMIX_SET_ENVAR && value.type == PMIX_ENVAR &&
             value.data.envar.envar != nullptr) {
    const pmix_envar_t& variable = value.data.envar;
    program.app.add_environment(
        fmt::format("{}={}", variable.envar, variable.value == nullptr ? "" : variable.value));
  } else if ((info.flags & PMIX_INFO_REQD) != 0) {
    program.unmet = key;
  }
}

SpawnedProgram copy_program(const pmix_app_t& from, InfoSpan job_infos) {
  SpawnedProgram program{.size = static_cast<uint32_t>(std::max(from.maxprocs, 1))};
  v1::App& app = program.app;
  add_words(from.argv, *app.mutable_argv());
  if (app.argv().empty()) app.add_argv();
  if (from.cmd != nullptr) app.set_argv(0, from.cmd);
  if (from.cwd != nullptr) app.set_directory(from.cwd);
  for (char** entry = from.env; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto begins = [&](std::string_view start) { return text.starts_with(start); };
    if (text.contains('=') && std::ranges::none_of(kConnectionVariables, begins))
      app.add_environment(*entry);
  }
  for (const InfoSpan infos : {job_infos, InfoSpan(from.info, from.ninfo)}) {
    for (const pmix_info_t& info : infos) handle_directive(info, program);
  }
  return program;
}

Result<wire::RankRequest::Spawn> make_spawn_request(const std::vector<SpawnedProgram>& programs) {
  wire::RankRequest::Spawn request;
  for (const SpawnedProgram& program : programs) {
    if (!program.unmet.empty())
      return fail_as(ErrorKind::kUnsupported, "the required directive {} is not supported",
                     program.unmet);
    RANKD_TRY(apply_spawn_directives(program.size, program.directives,
                                     *request.add_apps() = program.app));
  }
  return request;
}

pmix_status_t spawn(const pmix_proc_t* proc, const pmix_info_t* infos, size_t info_count,
                    const pmix_app_t* apps, size_t count, pmix_spawn_cbfunc_t done, void* context) {
  std::vector<SpawnedProgram> programs;
  for (const pmix_app_t& app : std::span(apps, count))
    programs.push_back(copy_program(app, {infos, info_count}));
  return pmix_host->post([=, rank = Rank(proc->rank)](WireupEngine& engine) {
    engine.spawn(rank, make_spawn_request(programs), [=](const Result<std::string>& name_space) {
      done(name_space ? PMIX_SUCCESS : PMIX_ERR_JOB_FAILED_TO_LAUNCH,
           make_proc(name_space.value_or(""), 0).nspace, context);
    });
  });
}

}  // namespace

void add_spawn_upcall(pmix_server_module_t& upcalls) { upcalls.spawn = spawn; }

}  // namespace rankd
