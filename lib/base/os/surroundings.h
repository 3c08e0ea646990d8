// Facts about what this process has inherited: descriptors, signals and a temporary folder.
#pragma once

#include <string>
#include <vector>

namespace rankd {

// Names a folder for rankd's own files, and leaves the ranks' $TMPDIR alone.
inline constexpr const char* kTemporaryRootVariable = "RANKD_TMPDIR";

// Whether stdout and stderr lead to one file, pipe or terminal.
bool output_streams_are_one_file();

// The descriptors above 2 that have no close-on-exec flag. rankd's own all have it.
std::vector<int> inherited_descriptors();

bool is_signal_ignored(int signal);

// Whether a job's records and the start of its output fit on the folder's file system.
bool has_room_for_job(const std::string& folder);

// The first of $RANKD_TMPDIR, $TMPDIR, /tmp, /var/tmp, /dev/shm, $XDG_RUNTIME_DIR and $HOME that is
// an absolute path in UTF-8, that this user can write to, and that has room. Otherwise /tmp.
std::string temporary_root();

}  // namespace rankd
