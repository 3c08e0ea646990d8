#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lib/base/ids.h"
#include "lib/base/result.h"
#include "rankd/wire/dynamic.pb.h"

namespace rankd {

// What ranks have published with PMIx_Publish. Each user has names of their own, and a name lasts
// no longer than its job. They are not stored.
class NameService {
 public:
  // All or none. kConflict if one is taken.
  Result<> publish(uint32_t uid, JobId job, const wire::Ask::Publish& request);
  size_t count(uint32_t uid, const wire::Ask::Lookup& request) const;
  std::vector<wire::Name> look_up(uint32_t uid, const wire::Ask::Lookup& request);
  void unpublish(JobId job, uint32_t rank, const wire::Ask::Unpublish& request);
  void forget_jobs(const std::function<bool(JobId)>& has_ended);

 private:
  struct Entry {
    JobId job;
    wire::Name name;
  };

  void erase_if(const std::function<bool(const Entry&)>& unwanted);

  std::map<std::pair<uint32_t, std::string>, Entry> names_;
  std::map<JobId, size_t> bytes_of_;
};

}  // namespace rankd
