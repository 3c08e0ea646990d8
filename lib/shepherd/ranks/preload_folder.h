#pragma once

#include <functional>
#include <optional>
#include <string>

#include "lib/net/transfer/file_sender.h"
#include "lib/net/transfer/folder_copy.h"
#include "lib/shepherd/ranks/preload_receiver.h"

namespace rankd {

// Manages the folder that holds a job's preloaded files on this node. It fills the folder, either
// from the job's tree of nodes or by copying the files that a sweep has already brought. At the end
// it sends rankrun the files that the ranks have made or changed there. A spawned job uses the
// folder of the job that was submitted. Use it only on the loop's thread.
class PreloadFolder {
 public:
  struct Callbacks {
    std::function<void(const PacketView&)> transmit;
    // Called once, perhaps before fill() returns.
    std::function<void(Result<>)> on_filled;
  };

  PreloadFolder(Loop& loop, const JobMap& map, Callbacks callbacks)
      : loop_(loop), map_(map), callbacks_(std::move(callbacks)) {}
  PreloadFolder(const PreloadFolder&) = delete;

  void fill();
  // Handles a packet of the channel for preloaded files, or of the channel for results.
  void handle_packet(const PacketView& packet);
  // Whether this host already has the files in the job's own directory, so that no folder is
  // needed. Valid after `on_filled`.
  bool is_in_place() const { return is_in_place_; }

  // Starts sending the result files. Call this when no process of the job is left.
  void send_results();
  // Gives up on the results, because there is no rankrun to receive them.
  void discard() { is_discarding_ = true; }
  bool is_done() const { return is_discarding_ || !sender_ || sender_->is_delivered(); }

 private:
  bool finds_in_place(const FileList& files) const;
  void handle_folder_filled(Result<> result);

  Loop& loop_;
  const JobMap& map_;
  Callbacks callbacks_;
  std::optional<PreloadReceiver> receiver_;
  std::optional<FolderCopy> copy_;
  bool is_in_place_ = false;
  // What the folder held before any rank started. Unset until it is filled.
  std::optional<FileList> inputs_;
  FileList results_;
  std::optional<FileSender> sender_;
  bool is_discarding_ = false;
};

}  // namespace rankd
