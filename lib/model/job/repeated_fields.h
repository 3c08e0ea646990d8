#pragma once

namespace rankd {

// Drops the entries of a repeated field that fail `test`, which sees each entry once, in order. The
// kept entries are neither copied nor allocated again.
void keep_if(auto& entries, const auto& test) {
  int kept = 0;
  for (int at = 0; at < entries.size(); ++at) {
    if (test(entries[at])) entries.SwapElements(kept++, at);
  }
  entries.DeleteSubrange(kept, entries.size() - kept);
}

}  // namespace rankd
