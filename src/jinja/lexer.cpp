#include "jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "jinja/unicode.h"

namespace bitlens::jinja {
namespace {

bool starts_with_one_of(std::string_view text, std::string_view characters) {
  return !text.empty() && characters.find(text.front()) != std::string_view::npos;
}

bool starts_with_digit(std::string_view text) { return starts_with_one_of(text, "0123456789"); }

/// The length of "{% name " at the start of `text`, if "%}" follows it.
std::optional<size_t> match_bare_tag(std::string_view text, std::string_view name) {
  if (!text.starts_with("{%")) return std::nullopt;
  std::string_view rest = text.substr(starts_with_one_of(text.substr(2), "-+") ? 3 : 2);
  rest = strip(rest, Ends::left);
  if (!rest.starts_with(name)) return std::nullopt;
  rest = strip(rest.substr(name.size()), Ends::left);
  if (!rest.substr(starts_with_one_of(rest, "-+") ? 1 : 0).starts_with("%}")) return std::nullopt;
  return text.size() - rest.size();
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      read_text(find_tag());
      if (rest_.empty()) break;
      if (rest_.starts_with("{#")) {
        skip_comment();
      } else if (const std::optional<size_t> length = match_bare_tag(rest_, "raw")) {
        read_raw(*length);
      } else {
        read_tag();
      }
    }
    emit(Token::Kind::end, "");
    return std::move(tokens_);
  }

 private:
  [[noreturn]] void fail_here(std::string_view message) const {
    fail("line {}: {}", line_, message);
  }

  void emit(Token::Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  std::string_view advance(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::count(taken.begin(), taken.end(), '\n'));
    if (!taken.empty()) at_line_start_ = taken.back() == '\n';
    return taken;
  }

  void skip_space() { advance(rest_.size() - strip(rest_, Ends::left).size()); }

  size_t find_tag() const {
    size_t brace = rest_.find('{');
    while (brace != std::string_view::npos && !starts_with_one_of(rest_.substr(brace + 1), "{%#")) {
      brace = rest_.find('{', brace + 1);
    }
    return std::min(brace, rest_.size());
  }

  /// Reads `length` bytes of text, less the white space that the tag after them removes.
  void read_text(size_t length) {
    std::string_view text = rest_.substr(0, length);
    const std::string_view tag = rest_.substr(length, 3);
    if (tag.ends_with('-')) {
      text = strip(text, Ends::right);
    } else if (!tag.empty() && !tag.ends_with('+') && !tag.starts_with("{{")) {
      const size_t last_line = text.rfind('\n') + 1;
      const bool is_blank = strip(text.substr(last_line), Ends::left).empty();
      if (is_blank && (last_line > 0 || at_line_start_)) text = text.substr(0, last_line);
    }
    if (!text.empty()) emit(Token::Kind::text, text);
    advance(length);
  }

  void skip_opening() { advance(starts_with_one_of(rest_.substr(2), "-+") ? 3 : 2); }

  /// Skips `closing`, if it is next, with the white space that it removes.
  bool skip_closing(std::string_view closing, bool trims_newline) {
    const bool has_sign = starts_with_one_of(rest_, trims_newline ? "-+" : "-");
    if (!rest_.substr(has_sign ? 1 : 0).starts_with(closing)) return false;
    if (advance(has_sign ? 3 : 2).starts_with('-')) skip_space();
    if (!has_sign && trims_newline && rest_.starts_with('\n')) advance(1);
    return true;
  }

  void skip_comment() {
    skip_opening();
    const size_t end = rest_.find("#}");
    if (end == std::string_view::npos) fail_here("a comment is not closed");
    const bool has_sign = end > 0 && starts_with_one_of(rest_.substr(end - 1), "-+");
    advance(has_sign ? end - 1 : end);
    skip_closing("#}", true);
  }

  void read_raw(size_t opening_length) {
    advance(opening_length);
    if (!skip_closing("%}", false)) fail_here("expected '%}' after 'raw'");
    for (size_t at = 0; (at = rest_.find("{%", at)) != std::string_view::npos; ++at) {
      if (const std::optional<size_t> length = match_bare_tag(rest_.substr(at), "endraw")) {
        read_text(at);
        advance(*length);
        skip_closing("%}", true);
        return;
      }
    }
    fail_here("'raw' has no 'endraw'");
  }

  void read_tag() {
    const bool is_block = rest_.starts_with("{%");
    const std::string_view closing = is_block ? "%}" : "}}";
    const int first_line = line_;
    emit(is_block ? Token::Kind::block_begin : Token::Kind::output_begin, rest_.substr(0, 2));
    skip_opening();
    int open_braces = 0;  // Within a dict, "}}" does not end the tag.
    for (skip_space(); !rest_.empty(); skip_space()) {
      const int line = line_;
      if (open_braces <= 0 && skip_closing(closing, is_block)) {
        tokens_.push_back({Token::Kind::tag_end, std::string(closing), line});
        return;
      }
      if (rest_.starts_with('{')) ++open_braces;
      if (rest_.starts_with('}')) --open_braces;
      if (starts_with_one_of(rest_, "'\"")) {
        read_string();
      } else if (starts_with_digit(rest_)) {
        read_number();
      } else {
        read_name_or_symbol();
      }
    }
    fail("line {}: a tag is not closed by '{}'", first_line, closing);
  }

  void read_name_or_symbol() {
    size_t length = 0;
    for (std::string_view ahead = rest_; !ahead.empty(); length = rest_.size() - ahead.size()) {
      const int32_t code = take_character(ahead).code;
      if (!is_letter(code) && !is_digit(code) && code != '_') break;
    }
    if (length > 0) return emit(Token::Kind::name, advance(length));
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(symbol)) return emit(Token::Kind::symbol, advance(2));
    }
    if (!starts_with_one_of(rest_, "+-*/%~[](){}<>=.:|,")) {
      fail_here(fmt::format("unexpected character '{}'", take_character(rest_).bytes));
    }
    emit(Token::Kind::symbol, advance(1));
  }

  void read_number() {
    const auto after_digits = [&](size_t from) {
      return std::min(rest_.find_first_not_of("0123456789_", from), rest_.size());
    };
    const size_t integer_length = after_digits(0);
    size_t length = integer_length;
    // In `rows.0.1`, the digits are two indices.
    if (tokens_.back().kind != Token::Kind::symbol || tokens_.back().text != ".") {
      if (rest_.substr(length).starts_with('.') && starts_with_digit(rest_.substr(length + 1))) {
        length = after_digits(length + 1);
      }
      if (starts_with_one_of(rest_.substr(length), "eE")) {
        const size_t digits = length + (starts_with_one_of(rest_.substr(length + 1), "-+") ? 2 : 1);
        if (starts_with_digit(rest_.substr(digits))) length = after_digits(digits);
      }
    }
    const Token::Kind kind = length == integer_length ? Token::Kind::integer : Token::Kind::real;
    emit(kind, replace(advance(length), "_", ""));
  }

  void read_string() {
    const int first_line = line_;
    const std::string_view quote = advance(1);
    std::string text;
    while (!rest_.starts_with(quote)) {
      if (rest_.empty()) fail("line {}: a string is not closed", first_line);
      const std::string_view byte = advance(1);
      text += byte == "\\" ? read_escape() : std::string(byte);
    }
    advance(1);
    tokens_.push_back({Token::Kind::string, std::move(text), first_line});
  }

  /// Decodes what follows a backslash. As in Python, an unknown escape keeps its backslash.
  std::string read_escape() {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    if (starts_with_one_of(rest_, kLetters)) {
      return std::string(kMeanings.substr(kLetters.find(advance(1)), 1));
    }
    if (rest_.starts_with('\n')) {
      advance(1);
      return "";
    }
    if (starts_with_one_of(rest_, "01234567")) {
      const std::string_view digits = rest_.substr(0, 3);
      return read_code(std::min(digits.find_first_not_of("01234567"), digits.size()), 8);
    }
    if (!starts_with_one_of(rest_, "xuU")) return "\\";
    const std::string_view letter = advance(1);
    if (letter == "x") return read_code(2, 16);
    return read_code(letter == "u" ? 4 : 8, 16);
  }

  std::string read_code(size_t length, int base) {
    const std::string_view digits = advance(length);
    const char* const end = digits.data() + digits.size();
    uint32_t code = 0;
    const bool is_number = std::from_chars(digits.data(), end, code, base).ptr == end;
    const bool is_character = code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
    if (!is_number || !is_character) fail_here(fmt::format("invalid escape '{}'", digits));
    return encode_character(static_cast<int32_t>(code));
  }

  std::string_view rest_;
  std::vector<Token> tokens_;
  int line_ = 1;
  bool at_line_start_ = true;
};

}  // namespace

std::vector<Token> split_tokens(std::string_view source) {
  std::string text = replace(replace(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).run();
}

}  // namespace bitlens::jinja
