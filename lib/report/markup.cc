#include "lib/report/markup.h"

#include <rapidjson/writer.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "lib/base/core/text.h"
#include "lib/report/wording.h"

namespace rankd {
namespace {

constexpr int kDocumentVersion = 1;

bool is_ascii(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](char byte) { return static_cast<uint8_t>(byte) < 0x80; });
}

std::string to_decimal(double value) {
  return fmt::format("{:.6f}", std::isfinite(value) ? value : 0);
}

std::string to_base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t start = 0; start < bytes.size(); start += 3) {
    const std::string_view group = bytes.substr(start, 3);
    uint32_t bits = 0;
    for (size_t index = 0; index < 3; ++index) {
      bits = bits << 8 | (index < group.size() ? static_cast<uint8_t>(group[index]) : 0);
    }
    for (size_t index = 0; index < 4; ++index) {
      text += index <= group.size() ? kDigits[bits >> (18 - 6 * index) & 63] : '=';
    }
  }
  return text;
}

// Copies `text`, replacing each byte for which `escape` returns a replacement.
void write_escaped(TextBuffer& out, std::string_view text, const auto& escape) {
  size_t copied = 0;
  for (size_t index = 0; index < text.size(); ++index) {
    const auto other = escape(text[index]);
    if (!other) continue;
    out << text.substr(copied, index - copied) << *other;
    copied = index + 1;
  }
  out << text.substr(copied);
}

// Lets RapidJSON write into a TextBuffer.
struct JsonStream {
  using Ch = char;
  // RapidJSON dictates these names.
  void Put(char letter) { out << std::string_view(&letter, 1); }  // NOLINT(*-identifier-naming)
  void Flush() {}                                                 // NOLINT(*-identifier-naming)

  TextBuffer out;
};

// RapidJSON's own layouts are one line in all, or one for each value. Here the root's fields, and
// the entries of its lists, get a line each, so that a job's ranks can be read and searched.
class Json final : public Markup, private rapidjson::Writer<JsonStream> {
 public:
  explicit Json(TextSink sink) : stream_{TextBuffer(std::move(sink))} {
    Reset(stream_);
    StartObject();
    Key("version");
    begin_value(rapidjson::kNumberType, " ");
    WriteInt(kDocumentVersion);
  }

  void begin_object(std::string_view name) override { begin(name, false); }
  void begin_list(std::string_view name) override { begin(name, true); }
  void end() override {
    innermost().inArray ? EndArray() : EndObject();
    if (IsComplete()) stream_.out << "\n";
  }
  void flush() override { stream_.out.flush(); }

  void number(std::string_view name, int64_t value) override {
    begin_field(name, rapidjson::kNumberType);
    WriteInt64(value);
  }
  void decimal(std::string_view name, double value) override {
    begin_field(name, rapidjson::kNumberType);
    stream_.out << to_decimal(value);
  }
  void flag(std::string_view name, bool value) override {
    begin_field(name, rapidjson::kTrueType);
    WriteBool(value);
  }
  void text(std::string_view name, std::string_view value) override {
    begin_field(name, rapidjson::kStringType);
    write_text(is_utf8(value) ? value : std::string_view(to_valid_utf8(value)));
  }
  void null(std::string_view name) override {
    begin_field(name, rapidjson::kNullType);
    WriteNull();
  }

  void content(std::string_view bytes) override {
    if (is_utf8(bytes)) {
      text("text", bytes);
    } else {
      text("base64", to_base64(bytes));
    }
  }

  void argv(std::span<const std::string> words) override {
    begin_list("argv");
    for (const std::string& word : words) text("", word);
    end();
    if (std::ranges::all_of(words, is_utf8)) return;
    begin_list("argv_base64");
    for (const std::string& word : words) text("", to_base64(word));
    end();
  }

 private:
  const Level& innermost() { return *level_stack_.Top<Level>(); }

  void begin(std::string_view name, bool is_list) {
    begin_field(name, is_list ? rapidjson::kArrayType : rapidjson::kObjectType);
    new (level_stack_.Push<Level>()) Level(is_list);
    is_list ? WriteStartArray() : WriteStartObject();
  }

  void begin_field(std::string_view name, rapidjson::Type type) {
    const size_t depth = level_stack_.GetSize() / sizeof(Level);
    const bool is_in_list = innermost().inArray;
    std::string_view space = innermost().valueCount == 0 ? "" : " ";
    if (depth == 1) space = "\n ";
    if (depth == 2 && is_in_list) space = "\n  ";
    if (!is_in_list) {
      begin_value(rapidjson::kStringType, space);
      write_text(name);
    }
    begin_value(type, is_in_list ? space : " ");
  }

  // Writes the comma or the colon that is due, and then `space`.
  void begin_value(rapidjson::Type type, std::string_view space) {
    Prefix(type);
    stream_.out << space;
  }

  void write_text(std::string_view text) {
    WriteString(text.empty() ? "" : text.data(), static_cast<rapidjson::SizeType>(text.size()));
  }

  JsonStream stream_;
};

// XML 1.0 has no way to write most control characters, U+FFFE or U+FFFF.
std::string to_xml_characters(std::string_view bytes) {
  std::string text;
  for (const char byte : is_ascii(bytes) ? std::string(bytes) : to_valid_utf8(bytes)) {
    if (static_cast<uint8_t>(byte) < 0x20 && byte != '\t' && byte != '\n' && byte != '\r') {
      text += "\uFFFD";
    } else if ((byte == '\xbe' || byte == '\xbf') && text.ends_with("\xef\xbf")) {
      text += '\xbd';
    } else {
      text += byte;
    }
  }
  return text;
}

class Xml final : public Markup {
 public:
  explicit Xml(TextSink sink) : out_(std::move(sink)) {
    out_ << "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
         << fmt::format("<report version=\"{}\">", kDocumentVersion);
  }

  void begin_object(std::string_view name) override {
    close_start_tag();
    // The root's children, and the entries of its lists, get a line each.
    if (open_.size() == 1) out_ << "\n ";
    if (open_.size() == 2 && name != "argv") out_ << "\n  ";
    out_ << "<" << name;
    open_.emplace_back(name);
    in_start_tag_ = true;
  }
  void begin_list(std::string_view name) override { begin_object(name); }
  void end() override {
    if (std::exchange(in_start_tag_, false)) {
      out_ << "/>";
    } else if (open_.size() == 1) {
      out_ << "\n</report>\n";
    } else {
      out_ << "</" << open_.back() << ">";
    }
    open_.pop_back();
  }
  void flush() override { out_.flush(); }

  void number(std::string_view name, int64_t value) override { text(name, std::to_string(value)); }
  void decimal(std::string_view name, double value) override { text(name, to_decimal(value)); }
  void flag(std::string_view name, bool value) override { text(name, value ? "true" : "false"); }
  void text(std::string_view name, std::string_view value) override {
    if (in_start_tag_) {
      out_ << " " << name << "=\"";
      write_escaped(out_, to_xml_characters(value), escape_attribute);
      out_ << "\"";
    } else {
      // The root's start tag was written with the first output, long before its fields were known,
      // so they become elements.
      element(name, to_xml_characters(value));
    }
  }
  void null(std::string_view /*name*/) override {}

  void content(std::string_view bytes) override {
    const bool plain = to_xml_characters(bytes) == bytes;
    if (!plain) out_ << " encoding=\"base64\"";
    close_start_tag();
    write_escaped(out_, plain ? bytes : std::string_view(to_base64(bytes)), escape_content);
  }

  void argv(std::span<const std::string> words) override {
    begin_list("argv");
    for (const std::string& word : words) element("arg", word);
    end();
  }

 private:
  void close_start_tag() {
    if (std::exchange(in_start_tag_, false)) out_ << ">";
  }

  void element(std::string_view name, std::string_view bytes) {
    begin_object(name);
    content(bytes);
    end();
  }

  // A reader would turn a plain carriage return into a newline.
  static std::optional<std::string_view> escape_content(char byte) {
    if (byte == '&') return "&amp;";
    if (byte == '<') return "&lt;";
    if (byte == '>') return "&gt;";
    if (byte == '\r') return "&#13;";
    return std::nullopt;
  }

  static std::optional<std::string_view> escape_attribute(char byte) {
    if (byte == '"') return "&quot;";
    if (byte == '\t') return "&#9;";
    if (byte == '\n') return "&#10;";
    return escape_content(byte);
  }

  TextBuffer out_;
  std::vector<std::string> open_ = {"report"};
  bool in_start_tag_ = false;
};

}  // namespace

std::unique_ptr<Markup> Markup::json(TextSink sink) {
  return std::make_unique<Json>(std::move(sink));
}

std::unique_ptr<Markup> Markup::xml(TextSink sink) {
  return std::make_unique<Xml>(std::move(sink));
}

}  // namespace rankd
