#include "lib/shepherd/pmi/leftover_memory.h"

#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/shepherd/pmi/pmi_job.h"

namespace rankd {
namespace {

// MPICH 5 names a node's shared memory after the FNV-1a hash of the store's name.
void remove_mpich_memory(std::string_view store_name, uint32_t node) {
  uint32_t hash = 2166136261;
  for (const unsigned char letter : store_name) hash = (hash ^ letter) * 16777619;
  for (const char* kind : {"shm", "vci"}) {
    unlink(fmt::format("/dev/shm/mpich_{}_{:x}_{}", kind, hash, node).c_str());
  }
}

// Intel MPI broadcasts the path of its shared-memory file in hexadecimal, and leaves the file
// behind if the job ends inside MPI_Init.
void remove_intel_memory(std::string_view broadcast) {
  std::string path;
  for (size_t at = 0; at < broadcast.size(); at += 2) {
    path += static_cast<char>(parse_number<uint8_t>(broadcast.substr(at, 2), 16).value_or(0));
  }
  constexpr std::string_view kPrefix = "/dev/shm/Intel_MPI_";
  if (path.starts_with(kPrefix) && path.rfind('/') < kPrefix.size()) unlink(path.c_str());
}

}  // namespace

void remove_leftover_memory(WireupEngine& engine) {
  remove_mpich_memory(pmi_store_name(engine.map()), engine.map().launch.node());
  const KeyValueStore::Pairs& pairs = engine.store().pairs();
  for (auto pair = pairs.lower_bound("-bcast-");
       pair != pairs.end() && pair->first.starts_with("-bcast-"); ++pair) {
    remove_intel_memory(pair->second);
  }
}

}  // namespace rankd
