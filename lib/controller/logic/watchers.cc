#include "lib/controller/logic/watchers.h"

#include <csignal>
#include <utility>

#include "lib/model/job/peer_versions.h"

namespace rankd {
namespace {

constexpr size_t kEventBytesPerReply = 1 << 20;

}  // namespace

void Watchers::watch(ClientId client, Job& job, uint64_t offset, bool follow) {
  wire::Reply reply;
  size_t bytes = 0;
  for (; offset < job.events.size(); ++offset) {
    if (bytes >= kEventBytesPerReply) {
      actions_.reply(client, std::exchange(reply, {}));
      bytes = 0;
    }
    reply.mutable_events()->add_events(job.events[offset].bytes);
    bytes += job.events[offset].bytes.size();
  }
  const bool last = job.ended() || !follow;
  reply.mutable_events()->set_last(last);
  actions_.reply(client, std::move(reply));
  if (last) return;
  // A client has one watch at a time.
  if (const auto old = watching_.find(client); old != watching_.end() && old->second != job.id()) {
    client_gone(client);
  }
  job.watchers.insert(client);
  watching_[client] = job.id();
}

void Watchers::attach_launcher(ClientId client, Job& job, uint64_t offset) {
  job.launcher = client;
  deadlines_.cancel({DeadlineId::Kind::kLauncherReturn, job.id().value});
  wire::Reply reply;
  reply.mutable_attached()->set_job(job.id().value);
  reply.mutable_attached()->set_name_space(job.header.name_space());
  reply.mutable_attached()->set_revision(kProtocolRevision);
  actions_.reply(client, std::move(reply));
  jobs_.route_launcher(job);
  watch(client, job, offset, true);
}

void Watchers::await_launcher(JobId job) {
  deadlines_.set({DeadlineId::Kind::kLauncherReturn, job.value},
                 now_ns_ + settings_.silence_limit_ns);
}

void Watchers::client_gone(ClientId client) {
  const auto entry = watching_.extract(client);
  Job* job = entry ? jobs_.find(entry.mapped()) : nullptr;
  if (job == nullptr) return;
  job->watchers.erase(client);
  if (job->launcher != client) return;
  job->launcher.reset();
  jobs_.stop(*job, {v1::STOP_REASON_ABANDONED, SIGKILL, "its rankrun is gone", true});
}

void Watchers::link_gone(LinkId link) {
  auto entry = watching_.lower_bound({link, 0});
  for (; entry != watching_.end() && entry->first.link == link; entry = watching_.erase(entry)) {
    Job* job = jobs_.find(entry->second);
    if (job == nullptr) continue;
    job->watchers.erase(entry->first);
    if (job->launcher != entry->first) continue;
    job->launcher.reset();
    await_launcher(job->id());
  }
}

}  // namespace rankd
