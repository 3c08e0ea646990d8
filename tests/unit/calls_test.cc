// Calls between processes that share a key, over loopback.
#include <gtest/gtest.h>

#include <csignal>
#include <list>

#include "lib/base/os/tcp.h"
#include "lib/net/psk/keyed_rpc.h"

namespace rankd {
namespace {

// The server answers each message with its call's method and the message.
class KeyedCalls : public testing::Test {
 protected:
  KeyedCalls()
      : server_(loop_, TlsKey::create("the key").value()), limit_(loop_, [this] {
          ADD_FAILURE() << "nothing happened";
          loop_.stop();
        }) {
    std::signal(SIGPIPE, SIG_IGN);
    Fd listener = listen_tcp().value();
    address_ = fmt::format("127.0.0.1:{}", local_port(listener));
    server_.serve(std::move(listener), [this](const std::string& method, const std::string& host,
                                              std::unique_ptr<RpcStream> call) {
      EXPECT_EQ(host, "127.0.0.1");
      RpcStream& stream = *served_.emplace_back(std::move(call));
      stream.listen({.on_message =
                         [&stream, method](std::string_view message) {
                           stream.send_bytes(fmt::format("{} {}", method, message));
                         },
                     .on_close = [this](const std::string& /*why*/) { loop_.stop(); }});
    });
    limit_.start(std::chrono::seconds(30));
  }

  // The loop stops at each answer, and when the call closes.
  void listen_to(RpcStream& call) {
    call.listen({.on_message =
                     [this](std::string_view message) {
                       answers_.emplace_back(message);
                       loop_.stop();
                     },
                 .on_close =
                     [this](const std::string& why) {
                       closed_because_ = why;
                       loop_.stop();
                     }});
  }

  void await_answers(size_t count) {
    while (answers_.size() < count && !closed_because_ && !HasFailure()) loop_.run();
  }

  Loop loop_;
  KeyedRpc server_;
  Timer limit_;
  std::string address_;
  std::list<std::unique_ptr<RpcStream>> served_;
  std::vector<std::string> answers_;
  std::optional<std::string> closed_because_;
};

TEST_F(KeyedCalls, MessagesOfAnySizeKeepTheirOrder) {
  KeyedRpc client(loop_, TlsKey::create("the key").value());
  const auto call = client.call_node(address_, "/echo");
  listen_to(*call);
  std::vector<std::string> expected;
  for (const size_t size : {0, 1, 16'384, 3'000'000, 2}) {
    call->send_bytes(std::string(size, 'x'));
    expected.push_back("/echo " + std::string(size, 'x'));
  }
  await_answers(expected.size());
  EXPECT_TRUE(answers_ == expected);
  EXPECT_EQ(call->unsent_bytes(0), 0U);
}

TEST_F(KeyedCalls, ACallOutlivesTheOneBesideIt) {
  KeyedRpc client(loop_, TlsKey::create("the key").value());
  auto first = client.call_node(address_, "/first");
  listen_to(*first);
  const auto second = client.call_beside(*first, "/second");
  listen_to(*second);
  first->send_bytes("a");
  await_answers(1);
  first.reset();
  second->send_bytes("b");
  await_answers(2);
  EXPECT_EQ(answers_, (std::vector<std::string>{"/first a", "/second b"}));
}

TEST_F(KeyedCalls, AnotherKeyGetsNowhere) {
  KeyedRpc client(loop_, TlsKey::create("a guess").value());
  const auto call = client.call_node(address_, "/echo");
  listen_to(*call);
  call->send_bytes("let me in");
  await_answers(1);
  EXPECT_EQ(closed_because_, kHandshakeFailed);
  EXPECT_TRUE(served_.empty());
  EXPECT_TRUE(answers_.empty());
}

}  // namespace
}  // namespace rankd
