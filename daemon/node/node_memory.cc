#include "daemon/node/node_memory.h"

#include <unistd.h>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

namespace rankd {

NodeMemory::NodeMemory(std::string state_folder)
    : folder_(std::move(state_folder)),
      numbers_(folder_),
      fault_(to_valid_utf8(read_file(folder_ + "/fault").value_or(""))),
      revoked_(folder_) {}

void NodeMemory::note_fault(const std::string& fault) {
  if (!fault_.empty()) return;
  fault_ = fault;
  std::ignore = replace_file(folder_ + "/fault", fault_);
}

void NodeMemory::forget_fault(const std::string& stored) {
  if (stored != fault_) return;
  fault_.clear();
  unlink((folder_ + "/fault").c_str());
}

void NodeMemory::add_revoked(const wire::Revocations& revocations) {
  revoked_.add_certificates({revocations.certificates().begin(), revocations.certificates().end()});
  revoked_.replace_lists(revocations.lists());
  std::ignore = revoked_.save();
}

}  // namespace rankd
