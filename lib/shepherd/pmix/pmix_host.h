// State and helpers that all PMIx upcalls use. Upcalls arrive on PMIx's thread, where a blocking
// PMIx call would deadlock, so each upcall copies its arguments and posts its work to the loop.
#pragma once

#include <pmix_server.h>

#include <functional>
#include <list>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "lib/base/loop/loop.h"
#include "lib/shepherd/pmix/pmix_info.h"
#include "lib/shepherd/wireup/engine.h"

namespace rankd {

using InfoSpan = std::span<const pmix_info_t>;
using ProcSpan = std::span<const pmix_proc_t>;

// The link from the upcalls to the loop and the engine. A process has one.
struct PmixHost {
  // Runs `work` on the loop, and returns the status for the upcall to return. Any thread may call
  // this.
  pmix_status_t post(std::move_only_function<void(WireupEngine&)> work);

  Loop& loop;
  // Set before any client exists, and never changed. Other threads than the loop's may use only its
  // map().
  WireupEngine* engine = nullptr;
  // Keeps the descriptions of other jobs alive, as the server reads them asynchronously. Use it
  // only on the loop's thread.
  std::list<std::vector<PmixInfo>> other_jobs;
  // The contexts of the direct modex upcalls that are being answered. Use it only on PMIx's thread.
  std::set<void*> open_fetches;
};

// A global, because PMIx's upcalls have no context argument.
extern PmixHost* pmix_host;

pmix_status_t status_of(const Error& error);
template <typename T>
pmix_status_t status_of(const Result<T>& result) {
  return result ? PMIX_SUCCESS : status_of(result.error());
}

// Installs the upcalls for connecting, fences, direct modex and groups.
void add_collective_upcalls(pmix_server_module_t& upcalls);
void add_spawn_upcall(pmix_server_module_t& upcalls);
void add_query_upcall(pmix_server_module_t& upcalls);
// Installs the upcalls for names, events, logging and job control.
void add_request_upcalls(pmix_server_module_t& upcalls);

const pmix_value_t* find_value(InfoSpan infos, std::string_view key);
std::optional<std::string> find_text(InfoSpan infos, std::string_view key);
// Takes any of PMIx's integer types, and a flag as 0 or 1.
std::optional<int64_t> find_number(InfoSpan infos, std::string_view key);

// PMIX_TIMEOUT, in seconds. 0 is no limit.
uint32_t find_timeout(InfoSpan infos);

// The signal that directives of job control ask for, or 0.
int64_t find_signal(InfoSpan infos);

// Copies a null-ended array of strings, which may itself be null.
void add_words(char** words, google::protobuf::RepeatedPtrField<std::string>& list);
// Serializes values that the controller only stores or passes on.
std::string pack_infos(InfoSpan infos);
PmixInfo unpack_infos(const std::string& bytes);

ProcessSet to_process_set(ProcSpan procs);

// Sends an event to this server's own clients. A client that registers for the event later receives
// it then.
void raise_event(pmix_status_t code, const pmix_proc_t& source, PmixInfo infos);

// Completes an upcall with `infos`, which stay alive until PMIx releases them.
void complete_with_infos(pmix_info_cbfunc_t done, void* context, pmix_status_t status,
                         PmixInfo infos);

}  // namespace rankd
