// Stands in for libFuzzer where there is none: runs a target on the files of a folder, and on
// seeded mutations of them. usage: fuzz_NAME FOLDER [RUNS]
#include <algorithm>
#include <cstdint>
#include <random>
#include <span>

#include "lib/base/core/text.h"
#include "lib/base/os/files.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace {

void mutate(std::string& input, const std::string& donor, std::mt19937& dice) {
  using namespace std::string_view_literals;
  constexpr std::string_view kMarks = "0123456789 \t\r\n,:;=-+*^[]()#@\\'\"\0\xff"sv;
  const size_t at = dice() % (input.size() + 1);
  const size_t length = 1 + dice() % 12;
  const size_t digit = input.find_first_of("0123456789", at);
  switch (dice() % 6) {
    case 0:
      input.erase(at, length);
      break;
    case 1:
      input.insert(at, donor.substr(dice() % (donor.size() + 1), length));
      break;
    case 2:
      input.insert(at, 1, kMarks[dice() % kMarks.size()]);
      break;
    case 3:
      if (digit != std::string::npos) input.insert(digit, dice() % 2 == 0 ? "4294967295" : "9");
      break;
    default:
      if (digit != std::string::npos) input[digit] = kMarks[dice() % 10];
  }
}

void run(const std::string& input) {
  LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(input.data()), input.size());
}

}  // namespace

int main(int argc, char** argv) {
  const std::span args(argv, static_cast<size_t>(argc));
  const std::string folder = args.size() > 1 ? args[1] : "";
  std::vector<std::string> seeds;
  for (const std::string& name : rankd::list_directory(folder)) {
    seeds.push_back(rankd::read_file(fmt::format("{}/{}", folder, name)).value());
  }
  const auto runs = rankd::parse_number<uint32_t>(args.size() > 2 ? args[2] : "1500");
  if (seeds.empty() || !runs) {
    fmt::print(stderr, "usage: {} FOLDER_OF_SEEDS [RUNS]\n", args[0]);
    return 2;
  }
  std::ranges::sort(seeds);
  std::ranges::for_each(seeds, run);
  std::mt19937 dice(1);
  for (uint32_t done = 0; done < *runs; ++done) {
    std::string input = seeds[dice() % seeds.size()];
    for (size_t edits = 1 + dice() % 3; edits > 0; --edits)
      mutate(input, seeds[dice() % seeds.size()], dice);
    run(input);
  }
  return 0;
}
