// A terminal's size, between the kernel's form and the wire's.
#pragma once

#include "lib/base/os/terminal.h"
#include "rankd/v1/job.pb.h"

namespace rankd {

inline Window to_window(const v1::WindowSize& size) {
  return {static_cast<uint16_t>(size.rows()), static_cast<uint16_t>(size.columns())};
}

inline v1::WindowSize to_message(Window window) {
  v1::WindowSize size;
  size.set_rows(window.rows);
  size.set_columns(window.columns);
  return size;
}

}  // namespace rankd
