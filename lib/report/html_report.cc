#include "lib/report/html_report.h"

#include <ranges>

#include "lib/base/core/text.h"
#include "lib/model/topology/topology.h"
#include "lib/report/html_charts.h"
#include "lib/report/html_parts.h"
#include "lib/report/job_text.h"
#include "lib/report/node_kinds.h"
#include "lib/report/stack_text.h"
#include "lib/report/usage_text.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr size_t kMostKindsDrawn = 12;
constexpr uint32_t kMostRanksListed = 128;
constexpr size_t kMostStackBytesShown = 256 << 10;
constexpr uint32_t kRankColours = 4;

constexpr std::string_view kStyle = R"(
:root{color-scheme:light dark;--line:#8885}
body{font:14px/1.45 system-ui,sans-serif;max-width:980px;margin:1.5em auto;padding:0 1em}
h1{font-size:1.5em;margin:0 0 .4em}h2{font-size:1.15em;margin:1.2em 0 .4em}
h3{font-size:1em;margin:.6em 0 .3em}p{margin:.3em 0}
pre{background:#8881;padding:.6em .8em;margin:.5em 0;overflow:auto;font-size:12.5px}
dl{display:grid;grid-template-columns:max-content 1fr;gap:0 1em;margin:0}
dt{opacity:.7}dd{margin:0;overflow-wrap:anywhere}
table{border-collapse:collapse}td,th{text-align:left;padding:.1em 1.2em .1em 0}
tr{border-bottom:1px solid var(--line)}
.pair{display:grid;grid-template-columns:1fr 1fr;gap:20px}
.node,.package{display:flex;flex-wrap:wrap;gap:3px}.node{gap:10px}
.package{border:1px solid #888;border-radius:5px;padding:5px}
.package span{min-width:2em;padding:.3em .2em;text-align:center;font-size:12px;background:#8882}
.package .c0{background:#4a90d977}.package .c1{background:#3aa67677}
.package .c2{background:#e0a03077}.package .c3{background:#9b72cf77}
svg{width:100%;font-size:11px}svg text{fill:currentColor}svg path{stroke:var(--line)}
.fine{fill:#4a90d9}.stopped{fill:#999}.failed{fill:#d9534f}
.retried{fill:#e0a030}.earlier{fill:#3aa676}svg path[class]{stroke:none}
svg text.label{fill:#fff;pointer-events:none}svg.key{width:.9em;margin:0 .4em 0 .6em}
small{opacity:.7}details{margin:.4em 0}summary{font-weight:600;cursor:pointer}
.list tr{white-space:nowrap;vertical-align:top}.long,summary{white-space:normal;overflow-wrap:anywhere}
circle.mark{fill:Canvas;stroke:CanvasText;stroke-width:2}
text.mark{font-weight:600;paint-order:stroke;stroke:Canvas;stroke-width:3px}
)";

std::string describe_job(const JobRecord& job, const std::optional<v1::JobResult>& result) {
  const v1::JobSummary summary = job.summary();
  std::string page = "<dl>" + html_commands(job.spec());
  const auto field = [&](std::string_view label, std::string_view value) {
    page += html_field(label, value);
  };
  field("User", summary.user());
  if (job.planned()) {
    field("Size", counted(job.size(), "rank") + " on " + counted(job.plan().nodes_size(), "host"));
  }
  if (summary.started_ns() != 0) field("Started", utc_time(summary.started_ns(), 3));
  if (summary.started_ns() != 0 && summary.ended_ns() != 0 && !summary.unknown_end())
    field("Took", name_duration(summary.ended_ns() - summary.started_ns()));
  if (result) field("Exit code", std::to_string(result->exit_code()));
  if (!result) field("State", job.event_count() > 0 ? state_word(job.state()) : "dry run");
  std::string ending = describe_ending(job);
  if (result && !ending.contains(result->message())) ending += printable(result->message()) + "\n";
  return page + "</dl>\n" + (ending.empty() ? "" : html_element("pre", ending));
}

std::string draw_cores(const Topology& topology, const std::vector<BindingGroup>& binding_groups) {
  std::string page = R"(<div class="node">)";
  for (const CpuSet& package : topology.objects(Topology::Level::kPackage)) {
    page += R"(<div class="package">)";
    for (const CpuSet& core : topology.objects(Topology::Level::kCore)) {
      if (!core.intersects(package)) continue;
      const RankSet ranks = bound_within(binding_groups, core);
      page += fmt::format(
          R"(<span class="{}" title="CPUs {}">{}</span>)",
          ranks.empty() ? "free" : fmt::format("c{}", ranks.front().value % kRankColours),
          core.to_string(), ranks.empty() ? "&nbsp;" : short_list(ranks, 2));
    }
    page += "</div>";
  }
  return page + "</div>\n";
}

std::string draw_placement(const JobRecord& job, const TopologyLookup& topology_of) {
  const std::vector<NodeGroup> kinds = group_like_nodes(job, topology_of);
  std::string page;
  for (const NodeGroup& kind : kinds | std::views::take(kMostKindsDrawn)) {
    const v1::NodePlan& node = job.plan().nodes(static_cast<int>(kind.front()));
    page += html_element(
        "h3", fmt::format("{}: {}{}", name_hosts(job, kind), counted(node.ranks_size(), "rank"),
                          kind.size() > 1 ? " each, as on " + node.host() : ""));
    const std::vector<BindingGroup> binding_groups =
        group_by_binding(job, node).value_or(std::vector<BindingGroup>());
    const Topology* topology = topology_of(node.host());
    if (topology != nullptr) page += draw_cores(*topology, binding_groups);
    for (const BindingGroup& some : binding_groups) {
      if (some.bound && topology != nullptr) continue;
      page +=
          html_element("p", fmt::format("{}: {}CPUs {}", name_ranks(some.ranks),
                                        some.bound ? "" : "unbound, on ", some.cpus.to_string()));
    }
  }
  if (kinds.size() > kMostKindsDrawn)
    page += html_element(
        "p", "and " + counted(kinds.size() - kMostKindsDrawn, "more kind") + " of node");
  return page;
}

std::string draw_usage(const JobRecord& job, const TopologyLookup& topology_of) {
  std::string page;
  for (const std::string& sentence : summarize_usage(job, topology_of))
    page += html_element("p", sentence);
  if (page.empty()) return page;
  constexpr std::string_view kPair = R"(<div class="pair"><div>{}{}</div><div>{}{}</div></div>)";
  page += fmt::format(kPair, html_element("h3", "CPU time by rank"), draw_cpu_time(job),
                      html_element("h3", "Peak memory by rank"), draw_peak_memory(job));
  const std::string gpu_use = draw_gpu_use(job);
  const std::string gpu_memory = draw_gpu_memory(job);
  if (gpu_use.empty() && gpu_memory.empty()) return page;
  return page + fmt::format(kPair, html_element("h3", "Mean GPU use by rank"), gpu_use,
                            html_element("h3", "Peak GPU memory by rank"), gpu_memory);
}

std::string list_ranks(const JobRecord& job) {
  if (!job.planned() || job.size() > kMostRanksListed) return {};
  std::string page = "<table><tr>";
  for (const char* heading :
       {"Rank", "Host", "CPUs", "GPUs", "Network cards", "Status", "CPU time", "Peak memory"})
    page += html_element("th", heading);
  for (Rank rank; rank.value < job.size(); ++rank.value) {
    const v1::RankStatus status = job.status(rank);
    const v1::RankEnd& end = status.end();
    page += "</tr><tr>";
    for (const std::string& cell :
         {std::to_string(rank.value), status.host(), status.binding().cpus(),
          status.binding().gpus(), status.binding().nics(),
          status.has_end() ? name_outcome(end) : std::string(status.has_start() ? "running" : ""),
          end.has_cpu_ns() ? name_duration(static_cast<int64_t>(end.cpu_ns())) : "",
          end.peak_memory_bytes() != 0 ? name_bytes(end.peak_memory_bytes()) : ""}) {
      page += html_element("td", cell);
    }
  }
  return page + "</tr></table>\n";
}

}  // namespace

std::string html_text(std::string_view bytes) {
  std::string text;
  for (const std::string_view line : split(bytes, '\n')) {
    for (const char letter : printable(line)) {
      if (std::string_view("&<>\"'").contains(letter)) {
        text += fmt::format("&#{};", static_cast<int>(letter));
      } else {
        text += letter;
      }
    }
    text += '\n';
  }
  text.pop_back();
  return text;
}

std::string html_page(std::string_view title, std::string_view body) {
  return fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" "
      "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
      "<meta name=\"viewport\" content=\"width=device-width\">\n"
      "{}<style>{}</style></head><body>\n{}{}</body></html>\n",
      html_element("title", title), kStyle, html_element("h1", title), body);
}

std::string html_report(const JobRecord& job, const std::optional<v1::JobResult>& result,
                        const TopologyLookup& topology_of) {
  std::string title = job.event_count() > 0 ? fmt::format("Job {}", job.id().value) : "rankrun";
  if (!job.spec().name().empty()) title += ": " + printable(job.spec().name());
  std::string stacks = describe_recorded_stacks(job, "rankd") + describe_crashes(job, "rankd");
  if (stacks.size() > kMostStackBytesShown) {
    stacks.resize(stacks.rfind('\n', kMostStackBytesShown) + 1);
    stacks += "The report in JSON has the rest.\n";
  }
  return html_page(title,
                   describe_job(job, result) +
                       html_section("Stacks", stacks.empty() ? "" : html_element("pre", stacks)) +
                       html_section("Placement", draw_placement(job, topology_of)) +
                       html_section("Timeline", draw_timeline(job, result)) +
                       html_section("Use", draw_usage(job, topology_of)) +
                       html_section("Ranks", list_ranks(job)));
}

}  // namespace rankd
