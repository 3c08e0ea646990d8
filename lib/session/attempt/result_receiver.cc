#include "lib/session/attempt/result_receiver.h"

#include <cstdio>

#include "lib/base/loop/frame.h"
#include "lib/model/job/output_loss.h"
#include "lib/net/channel/launcher_protocol.h"

namespace rankd {

void ResultReceiver::handle_packet(const PacketView& packet) {
  const uint32_t node_count = job_.record().plan().nodes_size();
  if (node_count == 0 || !packet.from().node()) return;
  const Source source(packet.job(), *packet.from().node());
  if (source.first == job_.record().id() && source.second >= node_count) return;
  const auto transmit = [this, source](wire::Segment segment, std::string_view payload) {
    segment.set_results(true);
    PacketView answer(Endpoint::of_node(source.second), std::move(segment), payload);
    answer.set_job(source.first);
    job_.link().send(std::move(answer));
  };
  Arrivals& arrivals =
      arrivals_.try_emplace(source, Channel(launcher_window(node_count), transmit)).first->second;
  if (!arrivals.channel.receive(packet.segment(), packet.payload())) return;
  job_.note_transfer();
  wire::FilePiece piece;
  const Result<> stored = decode_message(piece, packet.payload()) ? store(source, arrivals, piece)
                                                                  : fail("one has arrived damaged");
  if (!stored && arrivals.failure.empty()) arrivals.failure = stored.error().message;
  has_failed_to_store_ |= !stored && piece.failure().empty();
  arrivals.is_complete = piece.last();
  arrivals.channel.consume(packet.payload().size());
}

Result<> ResultReceiver::store(Source source, Arrivals& arrivals, const wire::FilePiece& piece) {
  if (!piece.failure().empty()) return fail("{}", piece.failure());
  if (piece.last()) return {};
  if (!arrivals.writer) {
    const JobRecord& job = job_.record();
    own_folder_ = RANKD_TRY(folder_.path());
    if (job.spec().has_task()) own_folder_ += fmt::format("/task.{}", job.spec().task().index());
    std::string folder = own_folder_;
    if (source.first != job.id()) {
      folder += fmt::format("/spawned.{}.{}", source.first.value, source.second);
    } else if (job.plan().nodes_size() > 1) {
      folder += "/" + job.plan().nodes(static_cast<int>(source.second)).host();
    }
    arrivals.writer.emplace(folder, FileWriter::Readers::kAsAtSource, "the result file");
  }
  return arrivals.writer->write(piece);
}

void ResultReceiver::add_losses(v1::JobResult& result) const {
  const JobRecord& job = job_.record();
  if (!job.spec().preload().returns_results()) return;
  std::vector<std::string> reasons(job.plan().nodes_size());
  for (uint32_t node = 0; node < reasons.size(); ++node) {
    if (job.node(node).started > 0 && !arrivals_.contains({job.id(), node}))
      reasons[node] = "the files that were made there have not come back";
  }
  for (const auto& [source, arrivals] : arrivals_) {
    if (arrivals.is_complete && arrivals.failure.empty()) continue;
    // The hosts of a spawned job are not in this job's plan.
    reasons[source.first == job.id() ? source.second : 0] =
        "not all of the files that were made there have come back" +
        (arrivals.failure.empty() ? "" : ": " + arrivals.failure);
  }
  add_output_losses(job, [&](uint32_t node) -> std::string_view { return reasons[node]; }, result);
}

void ResultReceiver::set_aside() const {
  if (own_folder_.empty()) return;
  // If this fails, the next attempt cannot store its files, and says so.
  std::ignore =
      rename(own_folder_.c_str(),
             fmt::format("{}.attempt.{}", own_folder_, job_.record().spec().attempt()).c_str());
}

}  // namespace rankd
