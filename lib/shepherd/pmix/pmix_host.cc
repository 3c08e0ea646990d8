#include "lib/shepherd/pmix/pmix_host.h"

#include <algorithm>
#include <csignal>
#include <cstring>

namespace rankd {

PmixHost* pmix_host = nullptr;

pmix_status_t PmixHost::post(std::move_only_function<void(WireupEngine&)> work) {
  loop.post([this, work = std::move(work)]() mutable { work(*engine); });
  return PMIX_SUCCESS;
}

pmix_status_t status_of(const Error& error) {
  switch (error.kind) {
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
    case ErrorKind::kRankDied:
      return PMIX_ERR_PROC_TERM_WO_SYNC;
    default:
      return PMIX_ERROR;
  }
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

uint32_t find_timeout(InfoSpan infos) {
  return std::clamp<int64_t>(find_number(infos, PMIX_TIMEOUT).value_or(0), 0, INT32_MAX);
}

int64_t find_signal(InfoSpan infos) {
  int64_t signal = find_number(infos, PMIX_JOB_CTRL_SIGNAL).value_or(0);
  for (const auto& [key, number] : {std::pair{PMIX_JOB_CTRL_KILL, SIGKILL},
                                    {PMIX_JOB_CTRL_TERMINATE, SIGTERM},
                                    {PMIX_JOB_CTRL_PAUSE, SIGSTOP},
                                    {PMIX_JOB_CTRL_RESUME, SIGCONT}}) {
    if (find_number(infos, key).value_or(0) != 0) signal = number;
  }
  return signal;
}

void add_words(char** words, google::protobuf::RepeatedPtrField<std::string>& list) {
  for (; words != nullptr && *words != nullptr; ++words) list.Add(*words);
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

ProcessSet to_process_set(ProcSpan procs) {
  ProcessSet processes;
  for (const pmix_proc_t& proc : procs) {
    std::optional<RankSet>& ranks = processes.try_emplace(proc.nspace, RankSet()).first->second;
    if (proc.rank == PMIX_RANK_WILDCARD) ranks.reset();
    if (ranks) ranks->insert(Rank(proc.rank));
  }
  return processes;
}

void raise_event(pmix_status_t code, const pmix_proc_t& source, PmixInfo infos) {
  // The source and the infos must outlive this call: every release reads the infos later on its own
  // thread, and OpenPMIx 6.1 does the same with the source.
  struct Lent {
    pmix_proc_t source;
    PmixInfo infos;
  };
  auto* lent = new Lent{source, std::move(infos)};
  const pmix_op_cbfunc_t release = [](pmix_status_t /*status*/, void* given) {
    delete static_cast<Lent*>(given);
  };
  const pmix_status_t status = PMIx_Notify_event(
      code, &lent->source, PMIX_RANGE_LOCAL, lent->infos.data(), lent->infos.size(), release, lent);
  if (status != PMIX_SUCCESS) release(status, lent);
}

void complete_with_infos(pmix_info_cbfunc_t done, void* context, pmix_status_t status,
                         PmixInfo infos) {
  auto* lent = new PmixInfo(std::move(infos));
  done(
      status, lent->data(), lent->size(), context,
      [](void* given) { delete static_cast<PmixInfo*>(given); }, lent);
}

}  // namespace rankd
