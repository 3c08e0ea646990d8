#include "lib/shepherd/ranks/preload_folder.h"

#include <unistd.h>

#include "lib/base/os/files.h"
#include "lib/model/job/preparation.h"
#include "lib/net/channel/launcher_protocol.h"

namespace rankd {

void PreloadFolder::fill() {
  const wire::Launch& launch = map_.launch;
  const auto on_done = std::bind_front(&PreloadFolder::handle_folder_filled, this);
  if (brings_files(launch.spec())) {
    receiver_.emplace(loop_, map_, PreloadReceiver::Callbacks{callbacks_.transmit, on_done});
  } else if (launch.preload_source().empty()) {
    const std::string& shared = launch.preload_folder();
    is_in_place_ = !shared.empty() && access(shared.c_str(), F_OK) != 0;
    callbacks_.on_filled({});
  } else if (FileList files = list_folder(launch.preload_source()); finds_in_place(files)) {
    is_in_place_ = true;
    handle_folder_filled({});
  } else {
    copy_.emplace(loop_, std::move(files), launch.preload_folder(), [on_done](Result<> copied) {
      on_done(within("the preloaded files", std::move(copied)));
    });
    copy_->start();
  }
}

bool PreloadFolder::finds_in_place(const FileList& files) const {
  const v1::JobSpec& spec = map_.launch.spec();
  return spec.preload().prefers_own_directory() && !files.failure &&
         access(spec.directory().c_str(), X_OK) == 0 && has_same_files(spec.directory(), files);
}

void PreloadFolder::handle_folder_filled(Result<> result) {
  const std::string& folder = map_.launch.preload_folder();
  if (result && !is_in_place_) {
    inputs_ = list_folder(folder);
    is_in_place_ = finds_in_place(*inputs_);
  }
  // Remove a failed copy at once, because on a full disk the job's own records need the room.
  if (!result || is_in_place_) remove_tree(folder);
  callbacks_.on_filled(std::move(result));
}

void PreloadFolder::handle_packet(const PacketView& packet) {
  if (packet.segment().results()) {
    if (sender_) sender_->handle_acknowledgement(packet.segment());
  } else if (receiver_) {
    receiver_->handle_packet(packet);
  }
}

void PreloadFolder::send_results() {
  const wire::Launch& launch = map_.launch;
  if (!launch.spec().preload().returns_results() || (!inputs_ && !is_in_place_)) return;
  if (!is_in_place_) results_ = changes_since(*inputs_, list_folder(launch.preload_folder()));
  const auto transmit = [this](wire::Segment segment, std::string_view payload) {
    segment.set_results(true);
    callbacks_.transmit(PacketView(Endpoint::launcher(), std::move(segment), payload));
  };
  sender_.emplace(loop_, results_, launcher_window(map_.hosts.size()),
                  FileSender::Callbacks{transmit});
  if (!is_discarding_) sender_->start();
}

}  // namespace rankd
