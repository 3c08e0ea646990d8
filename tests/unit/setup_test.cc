// Configuration files and certificates.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include <ctime>
#include <memory>

#include "lib/base/os/files.h"
#include "lib/base/os/process.h"
#include "lib/base/os/spawn.h"
#include "lib/net/certs/certificate_folder.h"
#include "lib/service/config/config.h"

namespace rankd {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class InFolder : public testing::Test {
 protected:
  InFolder() { EXPECT_TRUE(make_directories(folder)); }
  ~InFolder() override { remove_tree(folder); }

  const std::string folder = testing::TempDir() + "rankd-setup-" + random_hex(6);
};

class Config : public InFolder {
 protected:
  std::string file(std::string_view text) const {
    EXPECT_TRUE(write_file(folder + "/c.toml", text));
    return folder + "/c.toml";
  }
};

template <typename T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : result.error().message;
}

TEST_F(Config, NodeNeedsOnlyItsController) {
  const NodeConfig config = load_node_config(file("controller = 'head:7460'")).value();
  EXPECT_THAT(config.controllers, ElementsAre("head:7460"));
  EXPECT_EQ(config.name, host_name().substr(0, host_name().find('.')));
  EXPECT_EQ(config.socket, "/run/rankd/rankd.sock");
  EXPECT_THAT(error_of(load_node_config(file(""))), HasSubstr("no controller is set"));
}

TEST_F(Config, RelativePathsStartAtTheFile) {
  const auto config =
      load_controller_config(file("state_dir = '/s'\n[tls]\nkey = 'tls/k'")).value();
  EXPECT_EQ(config.state_dir, "/s");
  EXPECT_EQ(config.tls.key, folder + "/tls/k");
}

TEST_F(Config, SilenceLimitTakesWholeAndFractionalSeconds) {
  EXPECT_EQ(load_controller_config(file("")).value().silence_limit_ms, 30'000);
  EXPECT_EQ(load_controller_config(file("silence_limit_seconds = 7")).value().silence_limit_ms,
            7000);
  EXPECT_EQ(load_controller_config(file("silence_limit_seconds = 0.3")).value().silence_limit_ms,
            300);
}

TEST_F(Config, MistakesNameTheirLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"\n\nalow_root = true", "c.toml:3: unknown key \"alow_root\""},
      {"[tls]\ncert = 'x'", "c.toml:2: unknown key \"tls.cert\""},
      {"[tls]\nallow_root = true", "c.toml:2: unknown key \"tls.allow_root\"; move the line"},
      {"#\n[metrics]", "c.toml:2: unknown key \"metrics\""},
      {"tls = 'x'", "c.toml:1: tls must be a table"},
      {"\nallow_root = 1", "c.toml:2: allow_root must be true or false"},
      {"history_days = 1.5", "c.toml:1: history_days must be a whole number above 0"},
      {"history_days = '7'", "history_days must be a whole number above 0, without quotes"},
      {"history_days = 99999", "c.toml:1: history_days must be at most 36500"},
      {"history_jobs = -1", "c.toml:1: history_jobs must be a whole number above 0"},
      {"silence_limit_seconds = nan", "c.toml:1: silence_limit_seconds must be a number"},
      {"silence_limit_seconds = true", "c.toml:1: silence_limit_seconds must be a number"},
      {"listen = 'head'", "c.toml:1: listen must be an address"},
      {"listen = 'head:65536'", "c.toml:1: listen must be an address"},
      {"listen = '::1:7460'", "c.toml:1: listen must be an address"},
      {"state_dir = ''", "c.toml:1: state_dir must be a path"},
      {"log_level = 'loud'", "c.toml:1: log_level must be \"debug\""},
      {"\npersonal = ", "c.toml:2: "},
      {"personal = true\npersonal = false", "c.toml:2: "},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(error_of(load_controller_config(file(text))), HasSubstr(message));
  }
  EXPECT_THAT(error_of(load_node_config(file("controller = 'h:0'"))), HasSubstr(":1: controller"));
  EXPECT_THAT(error_of(load_node_config(file("name = 'a/b'"))), HasSubstr(":1: name"));
}

std::string repeated(std::string_view part, int count) {
  std::string text;
  for (int made = 0; made < count; ++made) text += part;
  return text;
}

TEST_F(Config, DeepNestingOfAnyFormIsRefused) {
  const std::string key = repeated("a.", 100'000) + "a";
  const std::string cases[] = {
      key + " = 1",
      "[" + key + "]",
      "[[" + key + "]]",
      "a = {" + key + " = 1}",
      repeated("'=' . ", 100'000) + "a = 1",
      repeated(R"("\"#".)", 100'000) + "a = 1",
      R"(a = {b = '\', c = """\""""", d = ''''''', )" + key + " = 1}",
      "a = " + repeated("[", 100'000),
      "a = " + repeated("{a = ", 100'000),
      "a = " + repeated("[']', ", 17),
      repeated("a.", 16) + "a = 1",
  };
  for (const std::string& text : cases) {
    const std::string path = file("# It's a comment.\n" + text);
    const auto refusal = HasSubstr("c.toml:2: a key may have at most 16 parts");
    EXPECT_THAT(error_of(load_controller_config(path)), refusal) << text.substr(0, 40);
    EXPECT_THAT(error_of(load_node_config(path)), refusal) << text.substr(0, 40);
  }
}

TEST_F(Config, OnlyRealNestingCountsTowardsTheLimit) {
  const std::string noise = repeated(".[{", 20);
  for (const std::string quote : {"'", "\"", "'''", R"(""")"}) {
    const std::string text = fmt::format("# {1}\nstate_dir = {0}/{1}{0} # {1}", quote, noise);
    EXPECT_EQ(load_controller_config(file(text)).value().state_dir, "/" + noise);
  }
  const std::string key = repeated("a.", 15) + "a";
  const std::string deepest = fmt::format("[[{0}]]\n{0} = {1}1.5{2}", key,
                                          repeated("{" + key + " = ", 16), repeated("}", 16));
  EXPECT_THAT(error_of(load_controller_config(file(deepest))), HasSubstr("unknown key \"a\""));
}

TEST_F(Config, AReloadTakesOnlyTheKeysThatCanChange) {
  NodeConfig running{.name = "n1", .spool_user_limit_bytes = 5};
  const ConfigChanges changes =
      adopt_changes(running, {.name = "n2", .prolog = {.timeout_ms = 100}, .log_level = "debug"});
  EXPECT_THAT(changes.need_restart, ElementsAre("name"));
  EXPECT_THAT(changes.adopted,
              ElementsAre("spool_user_limit_bytes", "prolog_timeout_seconds", "log_level"));
  EXPECT_EQ(to_toml(running),
            to_toml(NodeConfig{.name = "n1", .prolog = {.timeout_ms = 100}, .log_level = "debug"}));
}

TEST_F(Config, NodeMayBeNamedByAnIpv6Address) {
  const auto load = [&](const std::string& name) {
    return load_node_config(file(to_toml(NodeConfig{.name = name, .controllers = {"head:7460"}})));
  };
  for (const char* name : {"fd00::2", "::ffff:10.0.0.2", "fe80::2%ib0.8001"}) {
    EXPECT_EQ(load(name).value().name, name);
    EXPECT_FALSE(is_valid_name(name)) << "a certificate must not be named " << name;
  }
  for (const char* name : {"n1:4", "[fd00::2]", "fd00::2%", "fd00::2%a/b", "n1%ib0", "fd00:::2"}) {
    EXPECT_THAT(error_of(load(name)), HasSubstr(":1: name must be")) << name;
  }
}

TEST_F(Config, EveryLimitButMemlockTravelsUnlessTheFileListsThem) {
  const auto load = [&](const std::string& line) {
    return load_node_config(file("controller = 'head:7460'\n" + line));
  };
  std::vector<std::string> usual;
  for (const auto& [name, resource] : inherited_limits()) {
    if (name != "memlock") usual.emplace_back(name);
  }
  EXPECT_EQ(load("").value().propagate_limits, usual);
  EXPECT_THAT(load("propagate_limits = []").value().propagate_limits, ElementsAre());
  const NodeConfig listed = load("propagate_limits = ['memlock', 'core']").value();
  EXPECT_THAT(load_node_config(file(to_toml(listed))).value().propagate_limits,
              ElementsAre("memlock", "core"));
  for (const std::string value : {"'stack'", "['stak']", "[1]", "['']"}) {
    EXPECT_THAT(
        error_of(load("propagate_limits = " + value)),
        HasSubstr(R"(:2: propagate_limits must be a list such as ["core", "stack"], out of as,)"));
  }
}

TEST_F(Config, LimitsAreTablesWithAMessageForEachMistake) {
  const auto load = [&](const std::string& text) { return load_controller_config(file(text)); };
  const ControllerConfig config =
      load(
          "[limits.each_user]\ncores = 4\n[limits.user.'a.b']\ngpus = 0\n"
          "[limits.group.7]\ntime_seconds = 60")
          .value();
  const LimitsConfig again = load(to_toml(config)).value().limits;
  EXPECT_EQ(again.each_user, Limits{.cores = 4});
  EXPECT_EQ(again.users.at("a.b"), Limits{.gpus = 0});
  EXPECT_EQ(again.groups.at("7"), Limits{.time_seconds = 60});
  const std::pair<std::string, std::string> cases[] = {
      {"limits = 4", ":1: limits must be a table"},
      {"[limits]\ncores = 4", ":2: limits belong under [limits.each_user]"},
      {"[limits.users.a]", ":1: limits belong under"},
      {"[limits.user]\ncores = 4", ":2: limits belong under"},
      {"[limits.user.a]\ncore = 4",
       R"(:2: unknown key "limits.user.a.core"; a limit is one of cores,)"},
      {"[limits.user.a]\ncores = -1", ":2: limits.user.a.cores must be a whole number from 0"},
      {"[limits.group.a]\ntime_seconds = '2h'", "time_seconds must be a whole number from 1"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(error_of(load(text)), HasSubstr(message));
}

TEST_F(Config, ControllersMayBeAList) {
  EXPECT_THAT(load_node_config(file("controller = ['a:1', '[::1]:2']")).value().controllers,
              ElementsAre("a:1", "[::1]:2"));
  for (const std::string value : {"['a:1', 'b']", "['a:1', 2]", "'a:1,b:2'", "7"})
    EXPECT_THAT(error_of(load_node_config(file("controller = " + value))), HasSubstr("or a list"));
  EXPECT_THAT(error_of(load_node_config(file("controller = []"))), HasSubstr("no controller"));
}

TEST_F(Config, WrittenFilesLoadAsTheyWere) {
  const NodeConfig node{.name = "n1",
                        .controllers = {"[::1]:9", "b:1"},
                        .socket = "/a 'b' \"c\"\\\n\té/s",
                        .simulated = true,
                        .spool_days = 2};
  const NodeConfig loaded = load_node_config(file(to_toml(node))).value();
  EXPECT_EQ(loaded.socket, node.socket);
  EXPECT_EQ(to_toml(loaded), to_toml(node));
  const ControllerConfig controller{.silence_limit_ms = 1500};
  EXPECT_EQ(load_controller_config(file(to_toml(controller))).value().silence_limit_ms, 1500);
}

// The samples show each default in a line such as `#history_days = 30`.
TEST_F(Config, SamplesShowTheRealDefaults) {
  const auto uncommented = [&](std::string_view name) {
    std::string text = read_file(fmt::format("{}/{}", RANKD_SAMPLES, name)).value();
    for (size_t at = 0; (at = text.find("\n#", at)) != std::string::npos; ++at) {
      if (std::islower(text[at + 2]) != 0) text.erase(at + 1, 1);
    }
    return file(text);
  };
  EXPECT_EQ(to_toml(load_controller_config(uncommented("rankctld.toml")).value()),
            to_toml(ControllerConfig()));
  const NodeConfig node = load_node_config(uncommented("rankd.toml")).value();
  EXPECT_EQ(to_toml(node),
            to_toml(NodeConfig{
                .name = node.name, .controllers = node.controllers, .cgroup = node.cgroup}));
}

using Parsed = std::unique_ptr<X509, decltype(&X509_free)>;

Parsed parse(const std::string& pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> text(BIO_new_mem_buf(pem.c_str(), -1), BIO_free);
  return {PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr), X509_free};
}

// What a strict TLS peer would say of the certificate.
int verify(const std::string& authority, const std::string& pem, int purpose) {
  const std::unique_ptr<X509_STORE, decltype(&X509_STORE_free)> store(X509_STORE_new(),
                                                                      X509_STORE_free);
  X509_STORE_add_cert(store.get(), parse(authority).get());
  X509_STORE_set_flags(store.get(), X509_V_FLAG_X509_STRICT);
  X509_STORE_set_purpose(store.get(), purpose);
  const Parsed certificate = parse(pem);
  const std::unique_ptr<X509_STORE_CTX, decltype(&X509_STORE_CTX_free)> context(
      X509_STORE_CTX_new(), X509_STORE_CTX_free);
  X509_STORE_CTX_init(context.get(), store.get(), certificate.get(), nullptr);
  X509_verify_cert(context.get());
  return X509_STORE_CTX_get_error(context.get());
}

std::vector<std::string> alternative_names(const std::string& pem) {
  auto* names = static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(parse(pem).get(), NID_subject_alt_name, nullptr, nullptr));
  STACK_OF(CONF_VALUE)* values = i2v_GENERAL_NAMES(nullptr, names, nullptr);
  std::vector<std::string> texts;
  for (int index = 0; index < sk_CONF_VALUE_num(values); ++index) {
    const CONF_VALUE* value = sk_CONF_VALUE_value(values, index);
    texts.push_back(fmt::format("{}:{}", value->name, value->value));
  }
  sk_CONF_VALUE_pop_free(values, X509V3_conf_free);
  GENERAL_NAMES_free(names);
  return texts;
}

class Certificates : public InFolder {
 protected:
  std::string issue(const CertificateSubject& subject, int days = 1) const {
    return issue_certificate(authority, subject, days).value().certificate;
  }

  const KeyedCertificate authority = make_authority(10).value();
};

TEST_F(Certificates, ServeBothEndsUnderTheirOwnAuthorityOnly) {
  const std::string pem = issue({CertificateRole::kNode, "n1"});
  EXPECT_EQ(verify(authority.certificate, pem, X509_PURPOSE_SSL_CLIENT), X509_V_OK);
  EXPECT_EQ(verify(authority.certificate, pem, X509_PURPOSE_SSL_SERVER), X509_V_OK);
  EXPECT_NE(verify(make_authority(10)->certificate, pem, X509_PURPOSE_SSL_CLIENT), X509_V_OK);
}

TEST_F(Certificates, CarryRoleNameAndTarget) {
  EXPECT_THAT(
      alternative_names(issue({CertificateRole::kController, "h", {"h.site", "10.0.0.1"}})),
      ElementsAre("URI:rankd://controller/h", "DNS:rankctld", "DNS:h.site", "IP Address:10.0.0.1"));
  EXPECT_THAT(alternative_names(issue({CertificateRole::kNode, "*"})),
              ElementsAre("URI:rankd://node/*", "DNS:rankd"));
  EXPECT_THAT(alternative_names(issue({CertificateRole::kLogin, "l1"})),
              ElementsAre("URI:rankd://login/l1", "DNS:rankd"));
  EXPECT_THAT(alternative_names(issue({CertificateRole::kResourceManager, std::string(99, 'r')})),
              ElementsAre("URI:rankd://resource-manager/" + std::string(99, 'r')));
}

TEST_F(Certificates, NamesCannotSmuggleAnotherRole) {
  for (const CertificateSubject& subject :
       {CertificateSubject{CertificateRole::kNode, "n1,URI:rankd://login/x"},
        CertificateSubject{CertificateRole::kNode, "n1", {"a,DNS:rankctld"}},
        CertificateSubject{CertificateRole::kNode, ".."},
        CertificateSubject{CertificateRole::kLogin, "*"}}) {
    EXPECT_THAT(error_of(issue_certificate(authority, subject, 1)), HasSubstr("is not a"));
  }
}

TEST_F(Certificates, Expire) {
  const int64_t expiry = read_expiry(issue({CertificateRole::kNode, "n1"}, 3)).value();
  EXPECT_NEAR(static_cast<double>(expiry - std::time(nullptr)), 3 * 86400, 600);
  EXPECT_EQ(verify(authority.certificate, issue({CertificateRole::kNode, "n1"}, -1),
                   X509_PURPOSE_SSL_CLIENT),
            X509_V_ERR_CERT_HAS_EXPIRED);
}

TEST_F(Certificates, OnlyAnAuthorityWithItsOwnKeySigns) {
  const CertificateSubject subject{CertificateRole::kNode, "n1"};
  const KeyedCertificate member = issue_certificate(authority, subject, 1).value();
  EXPECT_THAT(error_of(issue_certificate(member, subject, 1)), HasSubstr("may not sign"));
  EXPECT_THAT(error_of(issue_certificate({authority.certificate, member.key}, subject, 1)),
              HasSubstr("does not belong"));
  EXPECT_THAT(error_of(issue_certificate({"", ""}, subject, 1)), HasSubstr("not a PEM"));
}

TEST_F(Certificates, FolderKeepsWhatItHasUnlessToldToRenew) {
  using enum CertificateFolder::IfPresent;
  const CertificateSubject subject{CertificateRole::kLogin, "l1"};
  const TlsFiles files = CertificateFolder::open(folder).value().issue(subject, 1, kKeep).value();
  const std::string first_authority = read_file(files.authority).value();
  const std::string first = read_file(files.certificate).value();
  struct stat key{};
  ASSERT_EQ(stat(files.key.c_str(), &key), 0);
  EXPECT_EQ(key.st_mode & 0077, 0U);

  const CertificateFolder reopened = CertificateFolder::open(folder).value();
  ASSERT_TRUE(reopened.issue(subject, 1, kKeep));
  EXPECT_EQ(read_file(files.certificate).value(), first);
  ASSERT_TRUE(reopened.issue(subject, 1, kRenew));
  const std::string renewed = read_file(files.certificate).value();
  EXPECT_NE(renewed, first);
  EXPECT_EQ(verify(first_authority, renewed, X509_PURPOSE_SSL_CLIENT), X509_V_OK);
  EXPECT_EQ(reopened.list().value().back().folder, folder + "/login/l1");
}

TEST_F(Certificates, FolderNeverReplacesHalfOfAnAuthority) {
  ASSERT_TRUE(write_file(folder + "/authority.key", authority.key));
  EXPECT_THAT(error_of(CertificateFolder::open(folder)), HasSubstr("authority.pem is missing"));
  EXPECT_EQ(read_file(folder + "/authority.key").value(), authority.key);
}

}  // namespace
}  // namespace rankd
