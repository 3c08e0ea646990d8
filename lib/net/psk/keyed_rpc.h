#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "lib/base/loop/connection.h"
#include "lib/net/psk/rpc_stream.h"
#include "lib/net/psk/tls_connection.h"

namespace rankd {

class CallMultiplexer;

// Calls between processes that share a key, and so trust each other. It starts in a few
// milliseconds, where gRPC and certificates take tens. Calls that share a connection also share its
// queue. A KeyedRpc must outlive its streams.
class KeyedRpc : public Dialer {
 public:
  // `host` is the caller's IP address, in brackets for IPv6.
  using OnCall = std::function<void(const std::string& method, const std::string& host,
                                    std::unique_ptr<RpcStream>)>;

  KeyedRpc(Loop& loop, std::unique_ptr<TlsKey> key) : loop_(loop), key_(std::move(key)) {}

  TlsKey& key() { return *key_; }

  // kHealthMethod is answered without `on_call`. Callers that have not shown the key may take only
  // a part of the process's descriptors, and the oldest of them makes room for a new one.
  void serve(Fd listener, OnCall on_call);

  // `address` is "IP:PORT". Names are not resolved.
  std::unique_ptr<RpcStream> call_node(const std::string& address,
                                       const std::string& method) override;
  std::unique_ptr<RpcStream> call_beside(const RpcStream& other,
                                         const std::string& method) override;

 private:
  void accept(Fd socket);
  void expel_strangers();

  Loop& loop_;
  std::unique_ptr<TlsKey> key_;
  OnCall on_call_;
  std::set<std::shared_ptr<CallMultiplexer>> accepted_;
  // The connections that had not finished their handshake when last looked at, oldest first.
  std::deque<std::weak_ptr<CallMultiplexer>> strangers_;
  std::optional<Acceptor> acceptor_;
};

}  // namespace rankd
