#include "lib/session/sweep/task_table.h"

#include "lib/model/job/exit_status.h"

namespace rankd {

void TaskTable::set(uint32_t task, TaskRecord record, const std::string& hosts) {
  if (task >= records_.size()) records_.resize(task + 1);
  record.hosts = &*host_lists_.insert(hosts).first;
  const TaskRecord before = std::exchange(records_[task], record);
  succeeded_ += int{record.has_succeeded()} - int{before.has_succeeded()};
  failed_ += int{record.has_failed()} - int{before.has_failed()};
}

int TaskTable::exit_code(v1::ExitPolicy policy) const {
  int chosen = 0;
  for (const TaskRecord& record : records_) {
    if (record.has_failed()) chosen = combine_codes(policy, chosen, record.exit_code);
  }
  return chosen;
}

}  // namespace rankd
