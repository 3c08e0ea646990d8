#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lib/base/core/ids.h"
#include "lib/base/core/result.h"
#include "lib/controller/logic/actions.h"
#include "rankd/wire/dynamic.pb.h"

namespace rankd {

// The names that ranks have published with PMIx_Publish. Each user has a separate set of names. A
// name is stored, and lasts no longer than the job that published it.
class NameService {
 public:
  explicit NameService(Actions& actions) : actions_(actions) {}

  void restore(uint32_t uid, JobId job, const wire::Name& name) { add(uid, job, name); }

  // Publishes all of the names or none. Fails with kConflict if a name is taken, and with kBusy
  // past the job's or the user's limit.
  Result<> publish(uint32_t uid, JobId job, const wire::RankRequest::Publish& request);
  size_t count(uint32_t uid, const wire::RankRequest::Lookup& request) const;
  // Gives each name that is found, once even if the request repeats it. Removes the names that were
  // published for a single look-up.
  std::vector<wire::Name> look_up(uint32_t uid, const wire::RankRequest::Lookup& request);
  void unpublish(JobId job, uint32_t rank, const wire::RankRequest::Unpublish& request);
  void forget_jobs(const std::function<bool(JobId)>& has_ended);

 private:
  struct Entry {
    JobId job;
    wire::Name name;
  };
  struct User {
    std::map<std::string, Entry> names;
    size_t bytes = 0;
  };
  struct Publisher {
    uint32_t uid = 0;
    std::set<std::string> keys;
    size_t bytes = 0;
  };

  bool add(uint32_t uid, JobId job, const wire::Name& name);
  void remove(uint32_t uid, const std::string& key);

  Actions& actions_;
  std::map<uint32_t, User> users_;
  std::map<JobId, Publisher> publishers_;
};

}  // namespace rankd
