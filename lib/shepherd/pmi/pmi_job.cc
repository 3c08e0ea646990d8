#include "lib/shepherd/pmi/pmi_job.h"

#include <algorithm>
#include <cctype>

#include "lib/base/core/text.h"
#include "lib/base/sets/size_limits.h"
#include "lib/model/formats/words.h"
#include "lib/shepherd/wireup/spawn_request.h"

namespace rankd {
namespace {

std::string key_of_service(const std::string& service) { return "pmi:" + service; }

SpawnDirectives read_directives(const PmiFields& fields, const PmiSpawnKeys& keys) {
  PmiFields info;
  for (size_t index = 0; const std::string& key : fields.numbered(keys.info_key, 0)) {
    info.set(key, fields[fmt::format("{}{}", keys.info_value, index++)]);
  }
  return {.hosts = info[info.has("host") ? "host" : "hosts"],
          .host_file = info["hostfile"],
          .map_by = info["map_by"],
          .rank_by = info["rank_by"],
          .bind_to = info["bind_to"],
          .ppr = info["ppr"],
          .directory = info["wdir"],
          .path = info["path"],
          .soft = info["soft"]};
}

// A PMI client sends neither its directory nor its variables. So the new program gets the ones that
// the spawning program started with, unless they differ from rank to rank.
v1::App app_like(const JobMap& map, Rank rank) {
  const v1::JobSpec& spec = map.launch.spec();
  v1::App app;
  app.set_directory(spec.directory());
  if (spec.expand() || std::cmp_greater_equal(map.app(rank), spec.apps_size())) return app;
  const v1::App& parent = spec.apps(static_cast<int>(map.app(rank)));
  *app.mutable_environment() = parent.environment();
  if (parent.directory().starts_with('/')) {
    app.set_directory(parent.directory());
  } else if (!parent.directory().empty()) {
    app.set_directory(spec.directory() + "/" + parent.directory());
  }
  return app;
}

Result<wire::RankRequest::Spawn> read_spawn(const v1::App& like,
                                            const std::vector<PmiFields>& programs,
                                            const PmiSpawnKeys& keys) {
  if (programs.empty()) return fail("the request names no program");
  wire::RankRequest::Spawn spawn;
  for (const PmiFields& fields : programs) {
    v1::App& app = *spawn.add_apps() = like;
    app.add_argv(fields[keys.program]);
    for (std::string& word : fields.numbered(keys.argument, keys.first_argument))
      app.add_argv(std::move(word));
    const uint32_t size =
        RANKD_TRY(within(keys.size, parse_count(fields[keys.size], 1, kMaxRanks)));
    RANKD_TRY(apply_spawn_directives(size, read_directives(fields, keys), app));
  }
  for (size_t index = 0; const std::string& key : programs[0].numbered(keys.pair_key, 0)) {
    (*spawn.mutable_pairs())[to_valid_utf8(key)] =
        programs[0][fmt::format("{}{}", keys.pair_value, index++)];
  }
  return spawn;
}

}  // namespace

const std::string& PmiFields::operator[](std::string_view key) const {
  static const std::string absent;
  const auto found = values_.find(key);
  return found == values_.end() ? absent : found->second;
}

std::vector<std::string> PmiFields::numbered(std::string_view prefix, size_t first) const {
  std::vector<std::string> values;
  for (std::string key; has(key = fmt::format("{}{}", prefix, first + values.size()));)
    values.push_back((*this)[key]);
  return values;
}

std::string pmi_store_name(const JobMap& map) {
  return fmt::format("rankd_{}_{:x}", map.launch.job(),
                     std::hash<std::string>()(map.launch.name_space()) & 0xffffffff);
}

void put_pmi_job_pairs(WireupEngine& engine) {
  const std::string mapping = process_mapping(engine.map().launch.layout());
  if (!mapping.empty()) engine.store().put_locally("PMI_process_mapping", mapping);
  for (const auto& [key, value] : engine.map().launch.spawn_pairs())
    engine.store().put_locally(key, value);
}

std::optional<std::string_view> get_pmi_value(WireupEngine& engine, std::string_view key) {
  if (key == "PMI_hwloc_xmlfile" && !engine.store().get(key)) {
    // PMI-1 cannot carry a value with white space.
    const Result<std::string> path = engine.write_topology();
    if (path && split_words(*path).size() == 1) engine.store().put_locally(key, *path);
  }
  return engine.store().get(key);
}

void publish_port(WireupEngine& engine, Rank rank, const std::string& service,
                  const std::string& port, WireupEngine::Done<> done) {
  wire::RankRequest::Publish request;
  wire::Name& name = *request.add_names();
  name.set_key(key_of_service(service));
  name.set_value(port);
  engine.publish(rank, std::move(request), std::move(done));
}

void look_up_port(WireupEngine& engine, Rank rank, const std::string& service,
                  WireupEngine::Done<std::string> done) {
  wire::RankRequest::Lookup request;
  request.add_keys(key_of_service(service));
  engine.look_up(rank, std::move(request),
                 [done = std::move(done)](const Result<std::vector<wire::Name>>& names) {
                   if (!names) return done(Failure(names.error()));
                   if (names->empty())
                     return done(fail_as(ErrorKind::kNotFound, "no such name is published"));
                   done(names->front().value());
                 });
}

void unpublish_port(WireupEngine& engine, Rank rank, const std::string& service,
                    WireupEngine::Done<> done) {
  look_up_port(engine, rank, service,
               [&engine, rank, service, done = std::move(done)](const Result<std::string>& port) {
                 if (!port) return done(Failure(port.error()));
                 wire::RankRequest::Unpublish request;
                 request.add_keys(key_of_service(service));
                 engine.unpublish(rank, std::move(request), done);
               });
}

void spawn_programs(WireupEngine& engine, Rank rank, const std::vector<PmiFields>& programs,
                    const PmiSpawnKeys& keys, WireupEngine::Done<std::string> done) {
  engine.spawn(rank, read_spawn(app_like(engine.map(), rank), programs, keys), std::move(done));
}

std::string pmi_error_word(const Error& error) {
  constexpr size_t kLongestWord = 200;
  std::string word = error.message.empty() ? "failed" : error.message.substr(0, kLongestWord);
  std::ranges::replace_if(
      word, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return word;
}

}  // namespace rankd
