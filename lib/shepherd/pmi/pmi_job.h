// What the two PMI protocols have in common: the job's own pairs, names, and spawns.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/shepherd/wireup/engine.h"

namespace rankd {

// The most that a rank may send as one request, which for a spawn includes all of its programs.
inline constexpr size_t kLongestPmiRequest = 512 << 10;

// The keys and values of one request, or of one program of a spawn.
class PmiFields {
 public:
  void set(std::string_view key, std::string_view value) { values_[std::string(key)] = value; }
  bool has(std::string_view key) const { return values_.contains(key); }
  // Empty for a key that is absent.
  const std::string& operator[](std::string_view key) const;
  // The values of PREFIX<first>, PREFIX<first + 1> and so on, up to the first that is absent.
  std::vector<std::string> numbered(std::string_view prefix, size_t first) const;

 private:
  std::map<std::string, std::string, std::less<>> values_;
};

// The name of the job's key-value store, as ranks are told it. Libraries name shared memory after
// the store, so the name differs between jobs and contains no secret.
std::string pmi_store_name(const JobMap& map);

// Puts the pairs that a library expects to find before the first barrier.
void put_pmi_job_pairs(WireupEngine& engine);
// Gives the value of a pair. The one that names the topology's file is made when a rank first asks
// for it, and spares each of MPICH's ranks a discovery of its own.
std::optional<std::string_view> get_pmi_value(WireupEngine& engine, std::string_view key);

// MPI's name service, which maps a service to its port. These names are kept separate from PMIx's,
// whose values are packed. Unpublishing a service that is not published fails.
void publish_port(WireupEngine& engine, Rank rank, const std::string& service,
                  const std::string& port, WireupEngine::Done<> done);
void look_up_port(WireupEngine& engine, Rank rank, const std::string& service,
                  WireupEngine::Done<std::string> done);
void unpublish_port(WireupEngine& engine, Rank rank, const std::string& service,
                    WireupEngine::Done<> done);

// The field names of a spawn request in one version of PMI. The last five are prefixes, to which a
// number is appended.
struct PmiSpawnKeys {
  std::string_view program;
  std::string_view size;
  // The number of the first argument. The other lists start at 0.
  size_t first_argument = 0;
  std::string_view argument;
  std::string_view info_key;
  std::string_view info_value;
  std::string_view pair_key;
  std::string_view pair_value;
};

// Spawns a job. `programs` has the fields of each program, and the first element also has the new
// job's key-value pairs.
void spawn_programs(WireupEngine& engine, Rank rank, const std::vector<PmiFields>& programs,
                    const PmiSpawnKeys& keys, WireupEngine::Done<std::string> done);

// An error's message as one word, which both protocols can carry.
std::string pmi_error_word(const Error& error);

}  // namespace rankd
