#pragma once

#include <pthread.h>

#include <csignal>

namespace rankd {

// Blocks every signal in the calling thread until the object is destroyed. A thread that is started
// meanwhile inherits the mask, and so never receives the program's signals.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &old_, nullptr); }

 private:
  sigset_t old_;
};

}  // namespace rankd
