#include "client/rankctl/job_follower.h"

#include <algorithm>

#include "lib/sets/host_list.h"

namespace rankd {
namespace {

// Long enough for the controller's machine to reboot.
constexpr int64_t kOutageLimitMs = 600'000;

}  // namespace

Result<> JobFollower::catch_up() {
  return read_events(false, [] { return false; });
}

Result<> JobFollower::await_end() {
  return await([this] { return record_.result().has_value(); });
}

Result<> JobFollower::read_events(bool follow, const std::function<bool()>& enough) {
  v1::WatchJobRequest request;
  request.set_job(job_.value);
  request.set_offset(record_.event_count());
  request.set_no_follow(!follow);
  return client_.watch(request, [&](const v1::JobEvent& event) {
    if (event.offset() == record_.event_count()) record_.apply(event);
    return !enough();
  });
}

Result<> JobFollower::await(const std::function<bool()>& enough) {
  std::optional<Patience> outage;
  while (true) {
    // A watch that follows may be silent for days, so only one that does not can show that the
    // cluster is back.
    Result<> read = enough() ? Result<>() : catch_up();
    if (read) outage.reset();
    if (read && !enough()) read = read_events(true, enough);
    if (enough()) return {};
    if (!read && read.error().kind != ErrorKind::kUnavailable) return read;
    if (!outage) outage.emplace(kOutageLimitMs);
    if (!outage->pause()) return read;
  }
}

Result<> JobFollower::copy_output(const OutputSink& sink) {
  RANKD_TRY(await([this] { return record_.planned() || record_.result(); }));
  std::vector<Spool> spools(record_.plan().nodes_size());
  for (uint32_t node = 0; node < spools.size(); ++node) spools[node].node = node;
  Patience idle(kOutageLimitMs);
  while (!spools.empty()) {
    bool any_news = false;
    for (Spool& spool : spools) any_news |= RANKD_TRY(read_spool(spool, sink));
    std::erase_if(spools, [](const Spool& spool) { return spool.finished; });
    if (any_news || !idle.pause()) idle = Patience(kOutageLimitMs);
  }
  if (unread_hosts_.empty()) return {};
  return fail_as(ErrorKind::kUnavailable, "some output of job {} is missing: cannot reach {}",
                 job_.value, compress_host_list(unread_hosts_));
}

Result<bool> JobFollower::read_spool(Spool& spool, const OutputSink& sink) {
  wire::Request request;
  request.mutable_read_output()->set_job(job_.value);
  request.mutable_read_output()->set_node(spool.node);
  request.mutable_read_output()->set_offset(spool.offset);
  const Result<wire::Reply> reply = client_.call(std::move(request));
  if (!reply) {
    if (reply.error().kind != ErrorKind::kUnavailable) return Failure(reply.error());
    if (!spool.outage) spool.outage.emplace(kOutageLimitMs);
    const std::string& host = record_.plan().nodes(static_cast<int>(spool.node)).host();
    spool.finished = spool.outage->remaining_ms() == 0 || is_down(host);
    if (spool.finished) unread_hosts_.push_back(host);
    return false;
  }
  const v1::ReadOutputResponse& page = reply->read_output();
  for (const v1::Output& chunk : page.output()) RANKD_TRY(sink(chunk));
  spool = {.node = spool.node, .offset = page.next_offset(), .finished = page.end()};
  return page.end() || !page.output().empty();
}

bool JobFollower::is_down(const std::string& host) {
  const Result<v1::ListNodesResponse> cluster = client_.list_nodes();
  return cluster && std::ranges::any_of(cluster->nodes(), [&](const v1::Node& node) {
           return node.name() == host && node.state() == v1::NODE_STATE_DOWN;
         });
}

}  // namespace rankd
