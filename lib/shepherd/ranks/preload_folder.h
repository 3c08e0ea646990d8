#pragma once

#include <functional>
#include <optional>
#include <string>

#include "lib/net/transfer/file_sender.h"
#include "lib/net/transfer/folder_copy.h"
#include "lib/shepherd/ranks/preload_receiver.h"

namespace rankd {

// The folder in which a job's preloaded files are on this node. It fills the folder, from the job's
// tree or as a copy of what a sweep has brought, and in the end sends rankrun what the ranks have
// made or changed in it. A spawned job shares the folder of the job that was submitted.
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
  // Takes a packet of the channel for preloaded files, or of that for results.
  void handle_packet(const PacketView& packet);
  // Once it is filled: this host has the files in the job's own directory, so there is no folder.
  bool is_in_place() const { return is_in_place_; }

  // Call it when no process of the job is left.
  void send_results();
  // Nobody will take the results.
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
