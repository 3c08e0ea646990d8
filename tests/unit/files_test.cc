#include "lib/base/os/files.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "lib/base/os/process.h"

namespace rankd {
namespace {

class RemoveTree : public testing::Test {
 protected:
  RemoveTree() { EXPECT_TRUE(make_directories(tree + "/inner")); }
  ~RemoveTree() override { remove_tree(root); }

  static bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

  const std::string root = testing::TempDir() + "files-" + random_hex(8);
  const std::string tree = root + "/tree";
};

// The PMIx server removes a dead rank's files on a thread of its own.
TEST_F(RemoveTree, FinishesWhileAnotherRemovesTheSameFiles) {
  for (int round = 0; round < 10; ++round) {
    ASSERT_TRUE(make_directories(tree + "/inner"));
    for (int file = 0; file < 200; ++file) {
      ASSERT_TRUE(write_file(fmt::format("{}/inner/{}", tree, file), ""));
    }
    const std::jthread other([this] {
      for (int file = 0; file < 200; file += 2) {
        unlink(fmt::format("{}/inner/{}", tree, file).c_str());
      }
    });
    remove_tree(tree);
    ASSERT_FALSE(exists(tree));
  }
}

TEST_F(RemoveTree, FollowsNoLink) {
  ASSERT_TRUE(make_directories(root + "/kept"));
  ASSERT_TRUE(write_file(root + "/kept/file", ""));
  ASSERT_EQ(symlink("../kept", (tree + "/link").c_str()), 0);
  ASSERT_EQ(symlink("kept", (root + "/link").c_str()), 0);
  remove_tree(tree);
  remove_tree(root + "/link");
  EXPECT_EQ(list_directory(root), std::vector<std::string>{"kept"});
  EXPECT_TRUE(exists(root + "/kept/file"));
}

TEST_F(RemoveTree, OpensFoldersThatTheirOwnerHasLocked) {
  const auto as_a_user = [this] {
    constexpr uid_t kNobody = 65534;
    if (geteuid() == 0 && (chown(root.c_str(), kNobody, -1) != 0 || seteuid(kNobody) != 0))
      _exit(2);
    const std::string theirs = root + "/theirs";
    if (!make_directories(theirs + "/locked") || !write_file(theirs + "/locked/file", "")) _exit(3);
    chmod((theirs + "/locked").c_str(), 0);
    chmod(theirs.c_str(), 0500);
    remove_tree(theirs);
    _exit(exists(theirs) ? 1 : 0);
  };
  EXPECT_EXIT(as_a_user(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace rankd
