#include "lib/session/sweep/task_placeholders.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "lib/base/core/text.h"
#include "lib/model/command/expansion.h"
#include "lib/session/sweep/sweep_report.h"

namespace rankd {
namespace {

// Checks one text's placeholders. Shell syntax such as ${name%{*} is not mistaken for one.
Result<> check_text(std::string& text) {
  for (size_t at = 0; (at = text.find("%{", at)) != std::string::npos; ++at) {
    const std::string_view rest = std::string_view(text).substr(at);
    const std::string_view inside = trim(rest.substr(2));
    if (rest.starts_with("%{item}") || rest.starts_with("%{task}") || inside.empty() ||
        std::isalnum(static_cast<uint8_t>(inside.front())) == 0) {
      continue;
    }
    if (at == 0 || text[at - 1] != '%') {
      return fail(
          "{:.40} is neither %{{item}} nor %{{task}}; write %%{{ for a plain %{{, or add --expand "
          "for a rank's placeholders",
          rest.substr(0, std::min(rest.find('}'), rest.size() - 1) + 1));
    }
    text.erase(at, 1);
  }
  return {};
}

std::string output_folder_of(const v1::JobSpec& spec, uint64_t index, const std::string& item) {
  v1::Task task;
  task.set_index(index);
  task.set_item(item);
  const std::string& written = spec.streams().output_directory();
  return expand(written, {.task = &task}, {}).value_or(written);
}

size_t count_steps_up(const std::string& path) {
  return std::ranges::count(split(path, '/'), "..");
}

std::string normal_folder(const std::string& path) {
  return (std::filesystem::path(path) / "").lexically_normal();
}

}  // namespace

std::vector<std::string*> texts_with_placeholders(v1::JobSpec& spec) {
  std::vector<std::string*> texts{spec.mutable_streams()->mutable_output_directory()};
  const auto add = [&](auto* list) {
    for (std::string& text : *list) texts.push_back(&text);
  };
  for (v1::App& app : *spec.mutable_apps()) {
    add(app.mutable_argv());
    add(app.mutable_environment());
    texts.push_back(app.mutable_directory());
  }
  for (v1::RankOverride& change : *spec.mutable_overrides()) {
    add(change.mutable_argv());
    add(change.mutable_wrapper());
    add(change.mutable_environment());
  }
  return texts;
}

Result<> check_task_placeholders(std::span<const std::string> chosen, v1::JobSpec& spec) {
  if (spec.expand()) return {};
  std::vector<std::string*> texts = texts_with_placeholders(spec);
  for (v1::App& app : *spec.mutable_apps()) {
    for (std::string& entry : *app.mutable_environment()) {
      if (entry.contains("%{") && std::ranges::count(chosen, entry) == 0) std::erase(texts, &entry);
    }
  }
  for (std::string* text : texts) RANKD_TRY(check_text(*text));
  return {};
}

void give_each_task_an_output_folder(v1::JobSpec& spec) {
  if (!spec.streams().output_directory().empty() &&
      output_folder_of(spec, 0, "a") == output_folder_of(spec, 1, "b")) {
    spec.mutable_streams()->mutable_output_directory()->append("/%{task}");
  }
}

Result<> check_output_folders(const v1::JobSpec& spec, const Items& items) {
  const std::string plain = output_folder_of(spec, 0, "a");
  if (plain == output_folder_of(spec, 0, "b")) return {};
  std::vector<std::pair<size_t, uint32_t>> hashes;
  for (uint32_t task = 0; task < items.size(); ++task) {
    const std::string folder = output_folder_of(spec, task, items[task]);
    if (count_steps_up(folder) > count_steps_up(plain) ||
        folder.starts_with('/') != plain.starts_with('/')) {
      return fail("{} would lead out of the output folder; name the folders by %{{task}}",
                  name_task(task, items));
    }
    hashes.emplace_back(std::hash<std::string>()(normal_folder(folder)), task);
  }
  std::ranges::sort(hashes);
  const auto same = std::ranges::adjacent_find(hashes, {}, &std::pair<size_t, uint32_t>::first);
  if (same == hashes.end()) return {};
  return fail("{} and {} would share the output folder {:.200}; put /%{{task}} in its name",
              name_task(same[0].second, items), name_task(same[1].second, items),
              output_folder_of(spec, same->second, items[same->second]));
}

std::string common_output_folder(const v1::JobSpec& spec) {
  const std::string& written = spec.streams().output_directory();
  return written.substr(0, written.rfind('/', written.find("%{")) + 1);
}

}  // namespace rankd
