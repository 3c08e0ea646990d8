#pragma once

#include <pthread.h>

#include <csignal>

namespace rankd {

// Blocks every signal in the calling thread while it exists. A thread that is started meanwhile
// inherits that mask, and so takes none of the program's signals.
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
