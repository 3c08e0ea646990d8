#include "daemon/shepherd/pmix_host.h"

#include <cstring>

#include "daemon/shepherd/pmix_job.h"

namespace rankd {
namespace {

pmix_status_t status_of(const wire::Answer& answer) {
  if (!answer.has_refusal()) return PMIX_SUCCESS;
  switch (static_cast<ErrorKind>(answer.refusal().kind())) {
    case ErrorKind::kInvalid:
      return PMIX_ERR_BAD_PARAM;
    case ErrorKind::kNotFound:
      return PMIX_ERR_NOT_FOUND;
    case ErrorKind::kBusy:
      return PMIX_ERR_OUT_OF_RESOURCE;
    case ErrorKind::kConflict:
      return PMIX_ERR_DUPLICATE_KEY;
    case ErrorKind::kUnavailable:
      return PMIX_ERR_UNREACH;
    case ErrorKind::kUnsupported:
      return PMIX_ERR_NOT_SUPPORTED;
    case ErrorKind::kTimedOut:
      return PMIX_ERR_TIMEOUT;
    default:
      return PMIX_ERROR;
  }
}

// The server works in order, so it has the job before whatever we tell it next.
void introduce_job(PmixHost& host, const std::string& description) {
  wire::Launch launch;
  if (!launch.ParseFromString(description) || host.other_jobs.contains(launch.name_space()) ||
      launch.name_space() == host.map->launch.name_space()) {
    return;
  }
  const JobMap map(std::move(launch));
  Result<std::vector<PmixInfo>> described = describe_job(map);
  if (!described) return;
  const std::string& name_space = map.launch.name_space();
  for (PmixInfo& part : host.other_jobs[name_space] = *std::move(described)) {
    PMIx_server_register_nspace(
        make_proc(name_space, 0).nspace, 0, part.data(), part.size(), [](pmix_status_t, void*) {},
        nullptr);
  }
}

}  // namespace

PmixHost* the_host = nullptr;

void PmixHost::ask(wire::Ask ask, std::function<void(pmix_status_t, const wire::Answer&)> done) {
  loop.post([this, ask = std::move(ask), done = std::move(done)] {
    wireup->ask(ask, [this, done, is_spawn = ask.has_spawn()](const wire::Answer& answer) {
      // If the server knew a spawned job already, it would describe it to the spawning rank alone.
      // In Open MPI 5 that rank would then count the new ones as local and they would not, so they
      // would choose different collective algorithms, and hang.
      if (is_spawn) done(status_of(answer), answer);
      for (const std::string& job : answer.jobs()) introduce_job(*this, job);
      if (!is_spawn) done(status_of(answer), answer);
    });
  });
}

const pmix_value_t* find_value(InfoSpan infos, std::string_view key) {
  for (const pmix_info_t& info : infos) {
    if (key == info.key) return &info.value;
  }
  return nullptr;
}

std::optional<std::string> find_text(InfoSpan infos, std::string_view key) {
  const pmix_value_t* value = find_value(infos, key);
  if (value == nullptr || value->type != PMIX_STRING || value->data.string == nullptr) return {};
  return value->data.string;
}

std::optional<int64_t> find_number(InfoSpan infos, std::string_view key) {
  const pmix_value_t* value = find_value(infos, key);
  if (value == nullptr) return std::nullopt;
  switch (value->type) {
    case PMIX_UNDEF:  // A key without a value is a flag that is set.
      return 1;
    case PMIX_BOOL:
      return value->data.flag ? 1 : 0;
    case PMIX_UINT8:
    case PMIX_PERSIST:
    case PMIX_DATA_RANGE:
      return value->data.uint8;
    case PMIX_INT:
    case PMIX_INT32:
      return value->data.int32;
    case PMIX_UINT:
    case PMIX_UINT32:
      return value->data.uint32;
    case PMIX_SIZE:
    case PMIX_INT64:
    case PMIX_UINT64:
      return value->data.int64;
    default:
      return std::nullopt;
  }
}

std::string pack_infos(InfoSpan infos) {
  pmix_data_buffer_t buffer{};
  for (const pmix_info_t& info : infos) {
    // A pointer means nothing in another process.
    if (info.value.type == PMIX_POINTER) continue;
    PMIx_Data_pack(nullptr, &buffer, const_cast<pmix_info_t*>(&info), 1, PMIX_INFO);
  }
  std::string bytes(buffer.base_ptr, buffer.bytes_used);
  free(buffer.base_ptr);
  return bytes;
}

PmixInfo unpack_infos(const std::string& bytes) {
  std::string copy = bytes;
  pmix_data_buffer_t buffer{.base_ptr = copy.data(),
                            .pack_ptr = copy.data() + copy.size(),
                            .unpack_ptr = copy.data(),
                            .bytes_allocated = copy.size(),
                            .bytes_used = copy.size()};
  PmixInfo infos;
  while (buffer.unpack_ptr < buffer.pack_ptr) {
    pmix_info_t info{};
    int32_t count = 1;
    if (PMIx_Data_unpack(nullptr, &buffer, &info, &count, PMIX_INFO) != PMIX_SUCCESS) break;
    infos.add_copy(info);
    PMIX_INFO_DESTRUCT(&info);
  }
  return infos;
}

void add_members(ProcSpan procs, google::protobuf::RepeatedPtrField<wire::Members>& members) {
  std::map<std::string, RankSet> jobs;
  for (const pmix_proc_t& proc : procs) jobs[proc.nspace].insert(Rank(proc.rank));
  for (const auto& [name_space, ranks] : jobs) {
    wire::Members& some = *members.Add();
    some.set_name_space(name_space);
    some.set_ranks(ranks.contains(Rank(PMIX_RANK_WILDCARD)) ? "all" : ranks.to_string());
  }
}

void complete_with_infos(pmix_info_cbfunc_t done, void* context, pmix_status_t status,
                         PmixInfo infos) {
  auto* lent = new PmixInfo(std::move(infos));
  done(
      status, lent->data(), lent->size(), context,
      [](void* given) { delete static_cast<PmixInfo*>(given); }, lent);
}

}  // namespace rankd
