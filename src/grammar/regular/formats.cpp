#include "grammar/regular/formats.h"

#include <fmt/format.h>

#include <map>

namespace bitlens::grammar {
namespace {

using Formats = std::map<std::string, std::string, std::less<>>;

/// RFC 3339, without the year 0 and leap seconds, which most parsers refuse.
void add_times(Formats& formats) {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string day =
      R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  const std::string date =
      fmt::format(R"((?!0000)(\d{{4}}-({0})|(\d\d{1}|{1}00)-02-29))", day, fourth);
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = fmt::format(R"({0}:[0-5]\d(\.\d{{1,9}})?(Z|[+-]{0}))", clock);
  formats["date"] = date;
  formats["time"] = time;
  formats["date-time"] = date + "T" + time;
  formats["duration"] =
      R"(P(\d+W|(?=[\dT])(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?))";
}

std::string ipv6_pattern() {
  const auto groups = [](int most) {
    return most == 0 ? ""
                     : fmt::format("([0-9a-fA-F]{{1,4}}(:[0-9a-fA-F]{{1,4}}){{0,{}}})?", most - 1);
  };
  std::string forms = "[0-9a-fA-F]{1,4}(:[0-9a-fA-F]{1,4}){7}";
  for (int before = 0; before <= 7; ++before)
    forms += fmt::format("|{}::{}", groups(before), groups(7 - before));
  return "(" + forms + ")";
}

void add_addresses(Formats& formats) {
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string ipv4 = fmt::format(R"({0}(\.{0}){{3}})", octet);
  const std::string ipv6 = ipv6_pattern();
  formats["ipv4"] = ipv4;
  formats["ipv6"] = ipv6;
  formats["ipvanyaddress"] = ipv4 + "|" + ipv6;

  // A few long labels or many short ones, either of which stays within 253 characters.
  const auto host = [](std::string_view last, int least) {
    return fmt::format(R"((({0}{{0,61}}{1})?\.){{{3},2}}{2}|({0}{{0,28}}{1})?\.){{{3},7}}{2}))",
                       "[a-zA-Z0-9]([a-zA-Z0-9-]", "[a-zA-Z0-9]", last, least);
  };
  formats["hostname"] = host("[a-zA-Z0-9]([a-zA-Z0-9-]{0,28}[a-zA-Z0-9])?", 0);
  const std::string atom = R"([\w!#$%&'*+/=?^`{|}~-]+)";
  formats["email"] =
      fmt::format(R"((?=[^@]{{1,64}}@){0}(\.{0})*@{1})", atom, host("[a-zA-Z]{2,24}", 1));

  // RFC 3986. The web's schemes need a host.
  const auto run = [](std::string_view more) {
    return fmt::format(R"(([\w.~!$&'()*+,;={}-]|%[0-9a-fA-F]{{2}}))", more);
  };
  const std::string ending = fmt::format(R"((\?{0}*)?(#{0}*)?)", run(":@/?"));
  const std::string authority = fmt::format(R"(//({}*@)?({}+|\[{}\])(:\d{{1,5}})?(/{}*)?)",
                                            run(":"), run(""), ipv6, run(":@/"));
  const std::string path = fmt::format("(?!//){0}+|///{0}*", run(":@/"));
  const std::string uri = fmt::format(
      "(?!https?:(?!//[^/]))[a-zA-Z][a-zA-Z0-9+.-]{{0,31}}:({}|{}){}", authority, path, ending);
  formats["uri"] = uri;
  formats["uri-reference"] =
      fmt::format("{}|({}|(?!//){}*(/{}*)?){}", uri, authority, run("@"), run(":@/"), ending);
}

Formats all_formats() {
  Formats formats;
  add_times(formats);
  add_addresses(formats);
  const auto uuid = [](std::string_view version, std::string_view variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]",
                       version, variant);
  };
  formats["uuid"] = uuid("[0-9a-fA-F]", "[0-9a-fA-F]");
  for (const std::string version : {"1", "3", "4", "5", "6", "7", "8"})  // As pydantic has them.
    formats["uuid" + version] = uuid(version, "[89abAB]");
  formats["json-pointer"] = "(/([^/~]|~[01])*)*";
  for (auto& entry : formats) entry.second = "^(" + entry.second + ")$";
  return formats;
}

}  // namespace

const std::string* find_format(std::string_view name) {
  static const Formats kFormats = all_formats();
  const auto found = kFormats.find(name);
  return found != kFormats.end() ? &found->second : nullptr;
}

}  // namespace bitlens::grammar
