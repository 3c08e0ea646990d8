// Files as they arrive from another host.
#include <gtest/gtest.h>

#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/net/transfer/file_writer.h"

namespace rankd {
namespace {

class Arrival : public testing::Test {
 protected:
  ~Arrival() override { remove_tree(folder); }

  // Writes a file that was "first second" at its source, and whose second piece arrives as `rest`.
  Result<> receive(const std::string& rest) {
    StreamHash source;
    source.add("first second");
    wire::FilePiece piece;
    piece.set_path("file");
    piece.set_data("first ");
    RANKD_TRY(writer.write(piece));
    piece.clear_path();
    piece.set_data(rest);
    piece.set_checksum(source.bytes());
    return writer.write(piece);
  }

  const std::string folder = testing::TempDir() + "arrival-" + random_hex(8);
  FileWriter writer{folder, FileWriter::Readers::kOwner, "the preloaded file"};
};

TEST_F(Arrival, OfAFileInPiecesIsAccepted) {
  EXPECT_TRUE(receive("second"));
  EXPECT_EQ(read_file(folder + "/file").value_or(""), "first second");
}

TEST_F(Arrival, OfAChangedByteIsRefused) {
  const Result<> written = receive("secont");
  ASSERT_FALSE(written);
  EXPECT_EQ(written.error().message, "the preloaded file file has arrived damaged");
}

}  // namespace
}  // namespace rankd
