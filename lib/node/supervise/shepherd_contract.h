// How rankd-shepherd is started.
//
//   rankd-shepherd serve|serve-proxy|serve-standalone FOLDER --host NAME [--user USER]
//                  [--cgroup PATH] [--handshake yes] [--refuse WHY | --fault WHY]
//                  [--inherited NUMBER,...]
//   rankd-shepherd clean FOLDER [--user USER]
//   rankd-shepherd serve-tool FOLDER
//
// USER is UID:GID:GROUPS. It joins the cgroup and becomes the user before it does anything else.
// With `--handshake`, it stays root in between until it has a job, as handshake.h describes.
// `clean` removes what a shepherd that was killed has left, so that no user's path is ever touched
// as root. `serve-tool` is the PMIx server for one tool that has connected to rankrun.
//
//   rankd-pam SERVICE UID SHEPHERD...
//
// This opens a PAM session and becomes the shepherd, with `--refuse` if PAM does not admit the
// user, or `--fault` if the node admits nobody.
#pragma once

#include <string>

#include "lib/base/os/environment.h"
#include "lib/model/deployment/deployment.h"

namespace rankd {

inline constexpr const char* kShepherdProgram = "rankd-shepherd";
inline constexpr const char* kPamProgram = "rankd-pam";

inline const char* serve_mode(ShepherdParent parent) {
  if (parent == ShepherdParent::kDaemon) return "serve";
  return parent == ShepherdParent::kProxy ? "serve-proxy" : "serve-standalone";
}

// A listening socket. It serves one connection at a time, and the first is already waiting.
inline constexpr int kShepherdListenerFd = 3;
// Where it appends each Report, as a journal entry, before sending it. The first, an empty one,
// comes before any rank is started.
inline constexpr int kShepherdJournalFd = 4;
// Where it appends a detached job's output, as frames of OutputBatch.
inline constexpr int kShepherdSpoolFd = 5;
// With `--handshake`, the socket for that.
inline constexpr int kShepherdHandshakeFd = 6;
// With `--inherited`, the first of the descriptors that rankrun has inherited. The option gives the
// numbers that they have in rankrun.
inline constexpr int kShepherdFirstInheritedFd = 7;

// `serve-tool` has these two in place of those: the tool's connection, and frames to rankrun.
inline constexpr int kToolConnectionFd = 3;
inline constexpr int kToolLauncherFd = 4;

inline Environment shepherd_environment() {
  Environment environment = Environment::of_this_process();
  // Under another launcher, these would make its PMIx server a client of that one.
  environment.erase_if([](std::string_view name) {
    return (name.starts_with("PMIX_") && !name.starts_with("PMIX_MCA_")) || name == "NOTIFY_SOCKET";
  });
  return environment;
}

// The pid of the tether that runs the shepherd's daemon, on a host of a personal cluster. No daemon
// comes back for the shepherd once that process has ended.
inline constexpr const char* kTetherVariable = "RANKD_TETHER_PID";

// The part of FOLDER that belongs to the job's user.
inline constexpr const char* kUserSubfolder = "/tmp";

// Where a daemon leaves its machine's topology, given the folder that holds each FOLDER. Without
// the file, a shepherd discovers the machine itself.
inline std::string machine_file(const std::string& folder_root) {
  return folder_root + "/../machine.xml";
}

// The variables in which `clean` gets the job's namespace and scratch folder. Those are secrets,
// which arguments would show to every user.
inline constexpr const char* kCleanNamespaceVariable = "RANKD_CLEAN_NAMESPACE";
inline constexpr const char* kCleanScratchVariable = "RANKD_CLEAN_SCRATCH";

}  // namespace rankd
