// Calls with no network: the test reads what was sent, and plays the other end.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "lib/net/psk/rpc_stream.h"

namespace rankd {

// The test's end of a call. It must outlive the stream that open() gives.
class FakeCall {
 public:
  std::unique_ptr<RpcStream> open() { return std::make_unique<Stream>(*this); }

  // The callbacks are copied, because they may destroy the stream.
  void deliver(const auto& message) { auto(callbacks_.on_message)(message.SerializeAsString()); }
  void hang_up() { auto(callbacks_.on_close)("the connection was closed"); }

  template <typename Message>
  std::vector<Message> sent() const {
    std::vector<Message> messages;
    for (const std::string& bytes : sent_)
      std::ignore = messages.emplace_back().ParseFromString(bytes);
    return messages;
  }

  std::string address;
  bool is_open = true;

 private:
  class Stream : public RpcStream {
   public:
    explicit Stream(FakeCall& call) : call_(call) {}
    ~Stream() override { call_.is_open = false; }

    void listen(Callbacks callbacks) override { call_.callbacks_ = std::move(callbacks); }
    size_t unsent_bytes(uint32_t /*lane*/) const override { return 0; }
    void finish(const Result<>& /*status*/) override {}

   private:
    void enqueue(std::string bytes, uint32_t /*lane*/) override {
      call_.sent_.push_back(std::move(bytes));
    }

    FakeCall& call_;
  };

  RpcStream::Callbacks callbacks_;
  std::vector<std::string> sent_;
};

class FakeDialer : public Dialer {
 public:
  std::unique_ptr<RpcStream> call_node(const std::string& address,
                                       const std::string& /*method*/) override {
    FakeCall& call = calls.emplace_back();
    call.address = address;
    return call.open();
  }
  std::unique_ptr<RpcStream> call_beside(const RpcStream& /*other*/,
                                         const std::string& method) override {
    return call_node("", method);
  }

  std::deque<FakeCall> calls;
};

}  // namespace rankd
