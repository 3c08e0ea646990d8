#pragma once

#include <pmix.h>

#include <cstdint>
#include <string>
#include <vector>

namespace rankd {

inline pmix_proc_t make_proc(const std::string& name_space, pmix_rank_t rank) {
  pmix_proc_t proc{.rank = rank};
  name_space.copy(proc.nspace, PMIX_MAX_NSLEN);
  return proc;
}

// Owns a list of PMIx keys and values.
class PmixInfo {
 public:
  PmixInfo() = default;
  PmixInfo(PmixInfo&&) = default;
  ~PmixInfo() {
    for (pmix_info_t& entry : entries_) PMIX_INFO_DESTRUCT(&entry);
  }

  // Copies what `value` points to.
  void add(const char* key, const void* value, pmix_data_type_t type) {
    PMIx_Info_load(&entries_.emplace_back(), key, value, type);
  }
  void add_text(const char* key, const std::string& text) { add(key, text.c_str(), PMIX_STRING); }
  void add_flag(const char* key, bool flag) { add(key, &flag, PMIX_BOOL); }
  void add_u16(const char* key, uint16_t number) { add(key, &number, PMIX_UINT16); }
  void add_u32(const char* key, uint32_t number) { add(key, &number, PMIX_UINT32); }
  void add_rank(const char* key, pmix_rank_t rank) { add(key, &rank, PMIX_PROC_RANK); }
  void add_list(const char* key, PmixInfo list) {
    const pmix_data_array_t array{PMIX_INFO, list.size(), list.data()};
    add(key, &array, PMIX_DATA_ARRAY);
  }
  void add_procs(const char* key, std::vector<pmix_proc_t> procs) {
    const pmix_data_array_t array{PMIX_PROC, procs.size(), procs.data()};
    add(key, &array, PMIX_DATA_ARRAY);
  }

  void add_copy(const pmix_info_t& entry) { PMIx_Info_xfer(&entries_.emplace_back(), &entry); }

  pmix_info_t* data() { return entries_.data(); }
  size_t size() const { return entries_.size(); }

 private:
  std::vector<pmix_info_t> entries_;
};

}  // namespace rankd
