// Each target parses its input and plans whatever comes out. It aborts if a refusal has no message,
// or if a plan leaves its grant or lands on another job.
#pragma once

#include <string_view>

namespace rankd {

void fuzz_text_file(std::string_view input);
void fuzz_host_file(std::string_view input);
void fuzz_rankfile(std::string_view input);
// The input is read as each scheduler's file, and as NAME=VALUE lines.
void fuzz_scheduler(std::string_view input);
// Three lines: the values of --map-by, --bind-to and --rank-by.
void fuzz_layout_words(std::string_view input);
// NAME=VALUE lines.
void fuzz_intel_pinning(std::string_view input);
// A JobSpec in protobuf's text format, as any caller of the API may send it.
void fuzz_request(std::string_view input);
// The input is read as an appfile, a multi-prog file, each kind of wrapper, and placeholders.
void fuzz_commands(std::string_view text);
// A stream of frames, which must come out alike however it is cut.
void fuzz_frames(std::string_view input);
// What a rank sends in PMI-1 or PMI-2, which must get the same replies however it is cut.
void fuzz_pmi(std::string_view input);

}  // namespace rankd
