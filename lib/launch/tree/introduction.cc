#include "lib/launch/tree/introduction.h"

#include <fmt/ranges.h>
#include <poll.h>

#include <array>
#include <cstdlib>

#include "lib/base/core/text.h"
#include "lib/base/core/version.h"
#include "lib/base/os/deadline.h"
#include "lib/base/os/environment.h"
#include "lib/base/os/files.h"
#include "lib/base/os/tcp.h"
#include "lib/launch/starter/host_survey.h"
#include "lib/launch/starter/start_report.h"
#include "lib/launch/tree/invitation.h"
#include "lib/net/psk/key_pair.h"
#include "lib/net/psk/keyed_rpc.h"

namespace rankd {
namespace {

using Invited = Result<wire::Invitation>;

// How long a stdin that is open and silent delays the exchange of keys. It is read afterwards too.
constexpr int64_t kInputHeadStartMs = 20;
constexpr std::chrono::seconds kIntroductionLimit(120);

// Collects an invitation from the member's stdin.
class InvitationInput {
 public:
  explicit InvitationInput(int input) : input_(input) {}

  // Returns the invitation, or the failure of one from another release. Returns nothing if stdin
  // has ended without either, or the time is up.
  std::optional<Invited> read_for(int64_t limit_ms) {
    pollfd watched{.fd = input_, .events = POLLIN};
    for (const Deadline deadline(limit_ms);
         !has_ended_ && poll(&watched, 1, deadline.remaining_ms()) > 0;) {
      std::array<char, 4096> block;
      const ssize_t count = read(input_, block.data(), block.size());
      if (count > 0) text_.append(block.data(), static_cast<size_t>(count));
      has_ended_ = count <= 0 || text_.size() > kLongestInvitation;
      Invited invited = decode_invitation(text_);
      if (invited || invited.error().kind == ErrorKind::kConflict) return invited;
    }
    return std::nullopt;
  }

 private:
  int input_;
  std::string text_;
  bool has_ended_ = false;
};

struct HeadCard {
  std::string public_key;
  std::vector<std::string> addresses;
  uint16_t port = 0;
};

Result<HeadCard> parse_head_card(std::string_view text) {
  const std::vector<std::string_view> fields = split(text, ',');
  if (fields.size() < 4) return fail("no settings have come from rankrun or rankctl");
  RANKD_TRY(check_head_version(fields[0]));
  return HeadCard{std::string(fields[1]),
                  {fields.begin() + 3, fields.end()},
                  parse_number<uint16_t>(fields[2]).value_or(0)};
}

// Calls the head for the invitation. The head refuses the handshake until the member's public key
// has come through the starter, so the call is repeated.
class InvitationRequest {
 public:
  InvitationRequest(std::string head, std::string public_key, std::unique_ptr<TlsKey> key,
                    InvitationInput& input)
      : head_(std::move(head)),
        public_key_(std::move(public_key)),
        input_(input),
        rpc_(loop_, std::move(key)),
        retry_timer_(loop_, [this] { call(); }),
        limit_timer_(loop_, [this] {
          conclude(fail("the starter has passed on neither stdin nor this program's output"));
        }) {}

  Invited run() {
    limit_timer_.start(kIntroductionLimit);
    call();
    loop_.run();
    return outcome_.value_or(fail("the call to the first host was interrupted"));
  }

 private:
  void call() {
    call_ = rpc_.call_node(head_, kJoinMethod);
    call_->listen({.on_message = std::bind_front(&InvitationRequest::handle_answer, this),
                   .on_close = std::bind_front(&InvitationRequest::handle_close, this)});
    wire::ToHead request;
    request.set_invite(public_key_);
    call_->send(request);
  }

  void handle_answer(std::string_view bytes) {
    wire::FromHead answer;
    if (decode_message(answer, bytes) && answer.has_invitation())
      conclude(decode_invitation(answer.invitation()));
  }

  void handle_close(const std::string& why) {
    if (why == kConnectionRefused) return conclude(fail("the first host has ended the start"));
    if (std::optional<Invited> late = input_.read_for(0)) return conclude(*std::move(late));
    // A pause of a fraction of the wait so far adds little to that wait, and keeps the calls few.
    const auto waited = std::chrono::steady_clock::now() - began_;
    retry_timer_.start(std::chrono::ceil<std::chrono::milliseconds>(waited / 4));
  }

  void conclude(Invited outcome) {
    if (!outcome_) outcome_ = std::move(outcome);
    loop_.stop();
  }

  std::string head_;
  std::string public_key_;
  InvitationInput& input_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  Loop loop_;
  KeyedRpc rpc_;
  std::unique_ptr<RpcStream> call_;
  std::optional<Invited> outcome_;
  Timer retry_timer_;
  Timer limit_timer_;
};

Invited fetch_invitation(const HeadCard& card, InvitationInput& input) {
  const KeyPair own = RANKD_TRY(KeyPair::generate());
  // A login file may have left a line unfinished, and a starter may drop or delay either stream.
  for (const int output : {STDOUT_FILENO, STDERR_FILENO})
    write_all(output, fmt::format("\n{} {}\n", kMemberKeyWord, own.public_key()));
  const std::string secret = RANKD_TRY(own.secret_shared_with(card.public_key));
  auto key = RANKD_TRY(TlsKey::create(secret, own.public_key()));
  std::string head = RANKD_TRY(find_working_address(card.addresses, card.port));
  Invited invited = InvitationRequest(head, own.public_key(), std::move(key), input).run();
  if (!invited) return invited;
  // The other addresses need no second trial, which may mean a wait.
  invited->clear_addresses();
  for (const std::string& address : card.addresses) {
    if (head.starts_with(bracketed(address) + ":")) invited->add_addresses(address);
  }
  return invited;
}

}  // namespace

std::string make_head_card(const wire::Invitation& invitation, const std::string& public_key) {
  return fmt::format("{},{},{},{}", version(), public_key, invitation.port(),
                     fmt::join(invitation.addresses(), ","));
}

std::optional<std::string> find_member_key(std::string_view line) {
  const std::vector<std::string_view> words = split_words(line);
  // Starters such as pdsh put one word, the host's name, before each line.
  if (words.size() < 2 || words.size() > 3 || words[words.size() - 2] != kMemberKeyWord)
    return std::nullopt;
  return std::string(words.back());
}

std::string take_head_card() {
  std::string card(Environment::of_this_process().get(kHeadCardVariable).value_or(""));
  unsetenv(kHeadCardVariable);
  return card;
}

Result<wire::Invitation> receive_invitation(const InvitationSources& sources) {
  if (!sources.file.empty())
    return decode_invitation(RANKD_TRY(read_file(sources.file, kLongestInvitation)));
  InvitationInput input(sources.input);
  const int64_t limit_ms =
      sources.card.empty() ? kIntroductionLimit.count() * 1000 : kInputHeadStartMs;
  if (std::optional<Invited> invited = input.read_for(limit_ms)) return *std::move(invited);
  return fetch_invitation(RANKD_TRY(parse_head_card(sources.card)), input);
}

Result<std::string> find_head(const wire::Invitation& invitation) {
  const std::vector<std::string> addresses(invitation.addresses().begin(),
                                           invitation.addresses().end());
  return find_working_address(addresses, static_cast<uint16_t>(invitation.port()));
}

}  // namespace rankd
