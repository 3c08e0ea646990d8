// The two sides of a start, each with real starter processes and with the test as the other side.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>

#include "fake_calls.h"
#include "lib/base/core/version.h"
#include "lib/base/os/files.h"
#include "lib/base/os/run_folders.h"
#include "lib/base/os/tcp.h"
#include "lib/launch/starter/interfaces.h"
#include "lib/launch/tree/host_starter.h"
#include "lib/launch/tree/introduction.h"
#include "lib/launch/tree/invitation.h"
#include "lib/launch/tree/lifeline.h"
#include "lib/net/psk/keyed_rpc.h"

namespace rankd {
namespace {

using std::chrono::milliseconds;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

wire::Invitation some_invitation() { return make_invitation({.addresses = {"10.0.0.1"}}, 7); }

// Reads `text` from a pipe whose writer stays open, as that of some starters does.
Result<wire::Invitation> read_from_open_pipe(const std::string& text,
                                             const std::string& card = "") {
  const FdPair pipe = make_pipe().value();
  write_all(pipe.write.get(), text);
  return receive_invitation({.card = card, .input = pipe.read.get()});
}

TEST(Invitation, ArrivesWholeWhateverItsBytesAndLength) {
  wire::Invitation sent = some_invitation();
  for (std::string key("\nend\n\0\xff", 7); key.size() < 11; key += '\0') {
    sent.mutable_controller()->set_key(key);
    EXPECT_EQ(read_from_open_pipe(encode_invitation(sent)).value().SerializeAsString(),
              sent.SerializeAsString());
  }
}

TEST(Invitation, FromAnotherReleaseIsRefusedByNameAfterItsFirstLine) {
  for (const char* text : {"rankd 0.1.0 4f2a 4000 0 0 10.0.0.1\n", "rankd 0.1.0\nport 4000\n"}) {
    EXPECT_EQ(read_from_open_pipe(text).error().message,
              fmt::format("this host has rankd {}, and the first host has 0.1.0", version()));
  }
}

TEST(Invitation, HasTheLinesByWhichAnotherReleaseRefusesIt) {
  const std::string text = encode_invitation(some_invitation());
  EXPECT_TRUE(text.starts_with(fmt::format("rankd {}\n", version())));
  EXPECT_TRUE(text.ends_with("\nend\n"));
}

TEST(Invitation, OtherTextIsRefused) {
  EXPECT_FALSE(decode_invitation(""));
  EXPECT_FALSE(read_from_open_pipe("Welcome to n1\n", "not a card"));
  for (const char* middle : {"", "=\n", "====\n", "not base64\n", "AAAA\n"})
    EXPECT_FALSE(decode_invitation(fmt::format("rankd {}\n{}end\n", version(), middle))) << middle;
}

TEST(Invitation, IsNotFetchedFromAHeadOfAnotherRelease) {
  EXPECT_EQ(read_from_open_pipe("", "0.0.9,00,7,127.0.0.1").error().message,
            fmt::format("this host has rankd {}, and the first host has 0.0.9", version()));
}

TEST(MemberKey, CountsOnlyAsALineOfItsOwn) {
  EXPECT_EQ(find_member_key("rankd-public-key 0a\r"), "0a");
  EXPECT_EQ(find_member_key("n1: rankd-public-key 0a"), "0a");
  EXPECT_FALSE(find_member_key("12:00 info job rankd-public-key 0a"));
  EXPECT_FALSE(find_member_key("rankd-public-key"));
}

TEST(KeyPair, SharesASecretOnlyWithTheOtherPair) {
  const KeyPair head = KeyPair::generate().value();
  const KeyPair member = KeyPair::generate().value();
  const std::string secret = head.secret_shared_with(member.public_key()).value();
  EXPECT_EQ(member.secret_shared_with(head.public_key()).value(), secret);
  EXPECT_NE(KeyPair::generate()->secret_shared_with(head.public_key()).value(), secret);
  for (const std::string& other : {std::string(), std::string("0a"), std::string(64, '0'),
                                   std::string(64, 'x'), member.public_key() + "00"})
    EXPECT_FALSE(head.secret_shared_with(other)) << other;
}

TEST(PortRange, TakesEachLaunchersForm) {
  const auto parsed = [](const char* text) { return PortRange::parse(text).value().to_string(); };
  EXPECT_EQ(parsed("50000:50100"), "50000-50100");
  EXPECT_EQ(parsed("7, 1-3"), "1-3,7");
  for (const char* text : {"", "0:0", "-1"}) EXPECT_EQ(parsed(text), "");
  for (const char* text : {"5-3", "0-9", "65535-65536", "http", "5-", "1:2:3"})
    EXPECT_FALSE(PortRange::parse(text)) << text;
}

TEST(PortRange, GivesNoPortThatIsInUse) {
  const Fd listener = listen_tcp().value();
  const PortRange taken = PortRange::parse(std::to_string(local_port(listener))).value();
  EXPECT_THAT(listen_tcp(taken).error().message, HasSubstr("no TCP port is free"));
  EXPECT_THAT(reserve_port(taken).error().message, HasSubstr("no TCP port is free"));
}

TEST(PortRange, LetsAListenerTakeAReservedPort) {
  const Fd reservation = reserve_port({}).value();
  const PortRange reserved = PortRange::parse(std::to_string(local_port(reservation))).value();
  EXPECT_EQ(local_port(listen_tcp(reserved).value()), local_port(reservation));
}

TEST(Interfaces, AreChosenByNameOrNetwork) {
  const std::vector<InterfaceAddress> all{
      {"lo", "127.0.0.1", true}, {"eth0", "10.1.2.3"}, {"ib0", "10.129.0.1"}, {"ib0", "fd00::1"}};
  const auto chosen = [&](const char* choice) { return choose_addresses(all, choice).value(); };
  EXPECT_THAT(chosen(""), ElementsAre("10.1.2.3", "10.129.0.1", "fd00::1"));
  EXPECT_THAT(chosen("ib0,ib9"), ElementsAre("10.129.0.1", "fd00::1"));
  EXPECT_THAT(chosen("10.128.0.0/9"), ElementsAre("10.129.0.1"));
  EXPECT_THAT(chosen("10.1/16, fd00::/8"), ElementsAre("10.1.2.3", "fd00::1"));
  EXPECT_THAT(chosen("^eth0,::/0"), ElementsAre("10.129.0.1"));
  EXPECT_THAT(chosen("lo"), ElementsAre("127.0.0.1"));
  for (const char* choice : {"eth", "^eth0,ib0", "10.0.0.0/33", "eth0,x/8"})
    EXPECT_FALSE(choose_addresses(all, choice)) << choice;
}

// Takes steps on a running loop, each once its condition holds.
class Script {
 public:
  explicit Script(Loop& loop) : timer_(loop, [this] { advance(); }) {
    timer_.repeat(milliseconds(1));
  }

  void when(std::function<bool()> condition, std::function<void()> step) {
    steps_.emplace_back(std::move(condition), std::move(step));
  }
  void then(std::function<void()> step) {
    when([] { return true; }, std::move(step));
  }

 private:
  void advance() {
    if (steps_.empty() || !steps_.front().first()) return;
    const std::function<void()> step = std::move(steps_.front().second);
    steps_.pop_front();
    step();
  }

  std::deque<std::pair<std::function<bool()>, std::function<void()>>> steps_;
  Timer timer_;
};

// A head with the hosts n1 to n3 and a fan-out of 1, so that each host starts the next.
class Head : public testing::Test {
 protected:
  Head() {
    std::signal(SIGPIPE, SIG_IGN);
    setenv(kStartFanoutVariable, "1", 1);
  }
  ~Head() override {
    unsetenv(kStartFanoutVariable);
    remove_tree(folder_.path);
  }

  // `script` is the starter, and has the host as $1.
  void begin(const std::string& script = "exec sleep 600") {
    ASSERT_TRUE(starter_.begin({.survey = {.remote = {"n1", "n2", "n3"}},
                                .rsh = {"sh", "-c", script, "sh"},
                                .command = {"member"},
                                .invitation = some_invitation(),
                                .log_folder = folder_.path}));
  }

  FakeCall& join(const std::string& host, bool delegated, uint16_t port = 0) {
    FakeCall& call = calls_.emplace_back();
    starter_.accept("127.0.0.1", call.open());
    wire::ToHead message;
    message.mutable_join()->set_host(host);
    message.mutable_join()->set_delegated(delegated);
    message.mutable_join()->set_port(port);
    call.deliver(message);
    return call;
  }

  FakeCall& come_up(const std::string& host, bool delegated, uint16_t port = 0) {
    FakeCall& call = join(host, delegated, port);
    wire::ToHead message;
    message.set_up(true);
    call.deliver(message);
    return call;
  }

  static void report_exit(FakeCall& member, const std::string& host) {
    wire::ToHead message;
    message.mutable_starter_exit()->set_host(host);
    message.mutable_starter_exit()->set_text("ssh exited with code 255");
    member.deliver(message);
  }

  static wire::FromHead last_to(const FakeCall& member) {
    const auto sent = member.sent<wire::FromHead>();
    return sent.empty() ? wire::FromHead() : sent.back();
  }

  void run_until(std::function<bool()> condition) {
    Script script(loop_);
    script.when(std::move(condition), [this] { loop_.stop(); });
    loop_.run();
  }

  TemporaryFolder folder_ = TemporaryFolder::make().value();
  std::optional<Result<>> result_;
  std::vector<std::string> lost_;
  std::vector<std::string> keys_;
  std::deque<FakeCall> calls_;
  Loop loop_;
  HostStarter starter_{
      loop_,
      {.notice = [](const std::string& /*line*/) {},
       .on_done = [this](const Result<>& result) { result_ = result; },
       .on_lost = [this](const std::string& host,
                         const std::string& why) { lost_.push_back(host + ": " + why); },
       .on_new_key = [this](const std::string& identity,
                            const std::string& /*secret*/) { keys_.push_back(identity); }}};
};

TEST_F(Head, HasEachHostThatIsUpStartTheNext) {
  begin();
  const wire::FromHead order = last_to(come_up("n1", false));
  EXPECT_THAT(order.start().argv(), ElementsAre("sh", "-c", testing::_, "sh", "n2", "/bin/sh", "-c",
                                                HasSubstr("member"), "--name", "n2"));
  EXPECT_EQ(last_to(come_up("n2", true)).start().host(), "n3");
  EXPECT_FALSE(result_);
  come_up("n3", true);
  EXPECT_TRUE(result_.value());
}

TEST_F(Head, TakesOverADelegatedStartThatFailsAndRefusesItsLateMember) {
  begin();
  report_exit(come_up("n1", false), "n2");
  EXPECT_EQ(last_to(join("n2", true)).release(), "this start has been given up");
  EXPECT_EQ(last_to(come_up("n2", false)).start().host(), "n3");
}

TEST_F(Head, FailsWithTheLastWordsOfItsOwnStarter) {
  ASSERT_TRUE(write_file(starter_log(folder_.path, "n1"), "from an earlier start\n"));
  begin("echo no route to $1; exit 3");
  run_until([this] { return result_.has_value(); });
  EXPECT_EQ(result_->error().message,
            "cannot start a daemon on n1: sh exited with code 3: no route to n1");
}

TEST_F(Head, DoesNotQuoteAnInvitationThatItsStarterHasEchoed) {
  begin("echo Welcome; sed -n 2p; exit 3");
  run_until([this] { return result_.has_value(); });
  EXPECT_EQ(result_->error().message,
            "cannot start a daemon on n1: sh exited with code 3: Welcome");
}

TEST_F(Head, InvitesOnlyTheKeysThatItsStartersHaveWritten) {
  const auto invitation_for = [this](const std::string& key) {
    FakeCall& call = calls_.emplace_back();
    starter_.accept("127.0.0.1", call.open());
    wire::ToHead request;
    request.set_invite(key);
    call.deliver(request);
    return decode_invitation(last_to(call).invitation());
  };
  const std::string own = KeyPair::generate()->public_key();
  begin(fmt::format("echo rankd-public-key junk; echo rankd-public-key {}; exec sleep 600", own));
  run_until([this] { return !keys_.empty(); });
  EXPECT_FALSE(invitation_for(own).value().delegated());

  wire::ToHead report;
  report.set_starter_key(KeyPair::generate()->public_key());
  EXPECT_FALSE(invitation_for(report.starter_key()));
  come_up("n1", false).deliver(report);
  EXPECT_TRUE(invitation_for(report.starter_key()).value().delegated());
  EXPECT_THAT(keys_, ElementsAre(own, report.starter_key()));
}

TEST_F(Head, SendsAwayAHostThatIsNotOnItsList) {
  begin();
  EXPECT_THAT(last_to(join("n9", false)).release(), HasSubstr("no daemon is wanted"));
  EXPECT_FALSE(result_);
}

TEST_F(Head, KeepsOnlyAMembersNewestConnection) {
  begin();
  const FakeCall& first = come_up("n1", false);
  const FakeCall& second = join("n1", false);
  starter_.send_control("n1", "order");
  EXPECT_FALSE(first.is_open);
  EXPECT_EQ(last_to(second).control(), "order");
  EXPECT_THAT(lost_, IsEmpty());
}

TEST_F(Head, LosesADisconnectedHostBelowOneThatLeaves) {
  begin();
  come_up("n1", false);
  FakeCall& inner = come_up("n2", true);
  come_up("n3", true).hang_up();
  wire::ToHead farewell;
  farewell.set_leaving("it was told to stop");
  inner.deliver(farewell);
  run_until([this] { return lost_.size() == 2; });
  EXPECT_THAT(lost_,
              ElementsAre("n2: it was told to stop", "n3: n2, which had started it, has gone"));
}

TEST_F(Head, LosesAMemberWhosePortRefusesConnections) {
  begin();
  Fd listener = listen_tcp().value();
  FakeCall& member = come_up("n1", false, local_port(listener));
  listener = Fd();
  member.hang_up();
  run_until([this] { return !lost_.empty(); });
  EXPECT_THAT(lost_, ElementsAre("n1: its process has ended"));
  EXPECT_EQ(last_to(join("n1", false)).release(), "this host has been given up");
}

TEST_F(Head, ReleasesItsMembersAndWaitsForItsStarters) {
  const std::string ended = folder_.path + "/ended";
  const std::string released = folder_.path + "/released";
  begin(fmt::format("until [ -e {} ]; do sleep 0.01; done; : >{}", released, ended));
  const FakeCall& member = come_up("n1", false);
  starter_.end([this] { loop_.stop(); });
  ASSERT_TRUE(write_file(released, ""));
  loop_.run();
  EXPECT_TRUE(last_to(member).has_release());
  EXPECT_TRUE(read_file(ended));
  EXPECT_THAT(lost_, IsEmpty());
}

class MemberOfHead : public testing::Test {
 protected:
  // Runs the script until the member has left.
  Result<> hold(Dialer* real = nullptr) {
    std::signal(SIGPIPE, SIG_IGN);
    Lifeline lifeline(loop_, settings_,
                      {.is_idle = [this] { return is_idle_; },
                       .cancel_jobs =
                           [this] {
                             events_.emplace_back("cancel");
                             return milliseconds(600'000);
                           },
                       .leave =
                           [this](const std::string& why, Task on_left) {
                             events_.push_back(why);
                             on_left();
                           }});
    return lifeline.hold(real != nullptr ? *real : dialer_);
  }

  void release(const std::string& why) {
    wire::FromHead message;
    message.set_release(why);
    dialer_.calls.back().deliver(message);
  }

  wire::ToHead last_sent() const { return dialer_.calls.back().sent<wire::ToHead>().back(); }

  Loop loop_;
  FakeDialer dialer_;
  Script script_{loop_};
  FdPair output_ = make_pipe().value();
  Lifeline::Settings settings_{
      .name = "n1", .invitation = some_invitation(), .output = output_.write.get()};
  bool is_idle_ = false;
  std::vector<std::string> events_;
};

TEST_F(MemberOfHead, LeavesWhenNobodyReadsItsOutput) {
  output_.read = Fd();
  EXPECT_TRUE(hold());
  EXPECT_THAT(events_, ElementsAre("its starter's connection ended"));
  EXPECT_TRUE(last_sent().has_leaving());
}

TEST_F(MemberOfHead, OutlivesADelegatedStarterUntilItsConnectionCloses) {
  settings_.invitation.set_delegated(true);
  output_.read = Fd();
  // By this time a member that needed its starter would have left.
  Timer later(loop_, [this] {
    events_.emplace_back("hang up");
    dialer_.calls.back().hang_up();
  });
  later.start(milliseconds(600));
  EXPECT_TRUE(hold());
  EXPECT_THAT(events_, ElementsAre("hang up", "its starter's connection ended"));
  EXPECT_EQ(dialer_.calls.size(), 1);
}

TEST_F(MemberOfHead, FailsWhenItIsReleasedWithAReason) {
  script_.then([this] { release("this start has been given up"); });
  EXPECT_EQ(hold().error().message, "this start has been given up");
}

TEST_F(MemberOfHead, CancelsItsJobsOnSigtermAndOutlastsItsStarter) {
  script_.then([this] {
    raise(SIGTERM);
    output_.read = Fd();
    dialer_.calls.back().hang_up();
  });
  script_.when([this] { return !events_.empty(); },
               [this] {
                 EXPECT_TRUE(last_sent().stopping());
                 is_idle_ = true;
               });
  EXPECT_TRUE(hold());
  EXPECT_THAT(events_, ElementsAre("cancel", "it was told to stop"));
}

TEST_F(MemberOfHead, JoinsAgainAfterItsConnectionCloses) {
  script_.then([this] { dialer_.calls.back().hang_up(); });
  script_.when([this] { return dialer_.calls.size() == 2; }, [this] { release(""); });
  EXPECT_TRUE(hold());
  EXPECT_EQ(dialer_.calls.at(1).sent<wire::ToHead>().at(0).join().host(), "n1");
}

TEST_F(MemberOfHead, LeavesWhenTheHeadsPortRefusesIt) {
  KeyedRpc rpc(loop_, TlsKey::create(settings_.invitation.key()).value());
  const Fd unanswered = reserve_port({}).value();
  settings_.head = fmt::format("127.0.0.1:{}", local_port(unanswered));
  EXPECT_TRUE(hold(&rpc));
  EXPECT_THAT(events_, ElementsAre("the first host's daemon has gone"));
}

TEST_F(MemberOfHead, LeavesASilentHead) {
  settings_.silence_limit = milliseconds(1);
  EXPECT_THAT(hold().error().message, HasSubstr("the first host has been silent"));
}

TEST_F(MemberOfHead, ExpectsNoMessagesOnceItIsAdmittedAndLeavesWithItsFile) {
  settings_.silence_limit = milliseconds(1);
  settings_.invitation.set_lasting(true);
  const TemporaryFolder folder = TemporaryFolder::make().value();
  settings_.invitation_file = folder.path + "/invitation";
  ASSERT_TRUE(write_file(settings_.invitation_file, ""));
  script_.then([&] {
    wire::FromHead answer;
    answer.set_admitted(true);
    dialer_.calls.back().deliver(answer);
    remove_tree(folder.path);
  });
  EXPECT_TRUE(hold());
}

TEST_F(MemberOfHead, RunsADelegatedStarterAndReportsItsOutputAndExit) {
  settings_.invitation.set_lasting(true);
  script_.then([this] {
    wire::FromHead order;
    order.mutable_start()->set_host("n2");
    for (const char* word : {"sh", "-c", "read -r name rest; echo $name; exit 4"})
      order.mutable_start()->add_argv(word);
    dialer_.calls.back().deliver(order);
  });
  script_.when([this] { return last_sent().has_starter_exit(); }, [this] { release(""); });
  EXPECT_TRUE(hold());
  const auto sent = dialer_.calls.back().sent<wire::ToHead>();
  EXPECT_EQ(sent.at(1).starter_output().text(), "rankd\n");
  EXPECT_EQ(sent.at(2).starter_exit().text(), "sh exited with code 4: rankd");
}

}  // namespace
}  // namespace rankd
