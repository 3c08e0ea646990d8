#include "lib/shepherd/pmix/pmix_fence_replies.h"

#include <dlfcn.h>
#include <pmix.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>

namespace rankd {
namespace {

// The library's private types, as far as we use them. They are alike in every faulty release.
using MarkComplete = pmix_status_t (*)(void* peer, std::byte* name_spaces, std::byte* reply);
struct StoreModule {
  const char* name;
  std::array<void*, 16> other_members;
  MarkComplete mark_modex_complete;
};
struct ObjectClass {
  std::array<void*, 4> name_parent_and_methods;
  std::array<int, 2> state;
  std::array<void*, 2> inherited_methods;
  size_t object_size;
};

// This state is global because the wrapper has no context argument. Once it is set, only PMIx's
// thread uses it.
struct FenceRepair {
  MarkComplete wrapped = nullptr;
  size_t list_size = 0;
  size_t buffer_size = 0;
  // The reply that the first rank of the latest failed fence was sent.
  std::string failure;
};
FenceRepair* fence_repair = nullptr;

bool misreports_fences(std::string_view release) {
  const auto is_of = [&](std::string_view series) { return release.starts_with(series); };
  constexpr auto kSound = std::to_array({"OpenPMIx 4.2.0", "OpenPMIx 4.2.1", "OpenPMIx 4.2.2"});
  constexpr auto kFaulty =
      std::to_array({"OpenPMIx 4.2.", "OpenPMIx 5.0.", "OpenPMIx 6.0.", "OpenPMIx 6.1."});
  return std::ranges::any_of(kFaulty, is_of) && std::ranges::none_of(kSound, is_of);
}

// An object starts with a header whose size depends on how the library was built.
template <typename Members>
Members& last_members(std::byte* object, size_t object_size) {
  return *reinterpret_cast<Members*>(object + object_size - sizeof(Members));
}

// Makes a reply report the fence's failure. At this point a reply holds only a count of 1 and the
// status, and in every encoding a success ends in a zero byte.
void correct_reply(pmix_data_buffer_t& reply) {
  const std::string_view packed(reply.base_ptr, reply.bytes_used);
  std::string& failure = fence_repair->failure;
  if (!packed.ends_with('\0')) {
    failure = packed;
    return;
  }
  // A client with another encoding gets an empty reply, which it reads as PMIX_ERR_UNREACH.
  const bool fits = failure.starts_with(packed.front()) && failure.size() <= reply.bytes_allocated;
  reply.bytes_used = fits ? failure.copy(reply.base_ptr, failure.size()) : 0;
  reply.pack_ptr = reply.base_ptr + reply.bytes_used;
}

// The server lists the members' namespaces only for a fence that has passed.
pmix_status_t mark_and_correct(void* peer, std::byte* name_spaces, std::byte* reply) {
  if (last_members<size_t>(name_spaces, fence_repair->list_size) > 0)
    return fence_repair->wrapped(peer, name_spaces, reply);
  correct_reply(last_members<pmix_data_buffer_t>(reply, fence_repair->buffer_size));
  return PMIX_SUCCESS;
}

size_t size_of_objects(const char* class_name) {
  const auto* found = static_cast<const ObjectClass*>(dlsym(RTLD_DEFAULT, class_name));
  return found == nullptr ? 0 : found->object_size;
}

// The data store module called `name`, or else the one that the server prefers.
StoreModule* find_store(const char* name) {
  using Assign = StoreModule* (*)(pmix_info_t*, size_t);
  const auto assign = reinterpret_cast<Assign>(dlsym(RTLD_DEFAULT, "pmix_gds_base_assign_module"));
  pmix_info_t wish{PMIX_GDS_MODULE};
  wish.value.type = PMIX_STRING;
  wish.value.data.string = const_cast<char*>(name);
  return assign == nullptr ? nullptr : assign(&wish, 1);
}

}  // namespace

Result<> repair_failed_fences() {
  if (!misreports_fences(PMIx_Get_version())) return {};
  // The server keeps its own data in this store, whichever one its clients use.
  StoreModule* store = find_store("hash");
  const size_t list_size = size_of_objects("pmix_list_t_class");
  const size_t buffer_size = size_of_objects("pmix_buffer_t_class");
  if (store == nullptr || store->mark_modex_complete == nullptr || list_size == 0 ||
      buffer_size == 0) {
    return fail_as(ErrorKind::kSystem,
                   "cannot make {} report failed fences, because it hides its symbols; use a "
                   "shared OpenPMIx that was built in the usual way",
                   PMIx_Get_version());
  }
  fence_repair = new FenceRepair{store->mark_modex_complete, list_size, buffer_size};
  store->mark_modex_complete = mark_and_correct;
  return {};
}

}  // namespace rankd
