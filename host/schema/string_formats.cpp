// host/schema/string_formats.cpp: the table of formats.
#include "host/schema/string_formats.h"

#include <algorithm>

namespace nf::schema {
namespace {

// <name> in a pattern stands for another row. Names in capitals are only parts.
struct FormatRow {
  std::string_view name, pattern;
  uint32_t most_repeats = Count::kUnbounded, most_characters = Count::kUnbounded;
};

constexpr FormatRow kFormatRows[] = {
    {"YEAR", R"(\d{3}[1-9]|\d\d[1-9]0|\d[1-9]00|[1-9]000)"},
    {"FOURTH", "0[48]|[2468][048]|[13579][26]"},
    {"DAY", R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"},
    {"date", R"(<YEAR>-<DAY>|(\d\d<FOURTH>|<FOURTH>00)-02-29)"},
    {"CLOCK", R"(([01]\d|2[0-3]):[0-5]\d)"},
    {"time", R"(<CLOCK>:[0-5]\d(\.\d{1,9})?(Z|[+-]<CLOCK>))"},
    {"date-time", "<date>T<time>"},
    {"N", R"(\d{1,6})"},
    {"HOURS", "T<N>(H(<N>M(<N>S)?)?|M(<N>S)?|S)"},
    {"duration", "P(<N>(W|(Y(<N>M(<N>D)?)?|M(<N>D)?|D)<HOURS>?)|<HOURS>)"},
    {"LABEL", "[a-zA-Z0-9](-?[a-zA-Z0-9])*"},
    {"hostname", R"(<LABEL>(\.<LABEL>){0,4})", 24, 63},
    {"idn-hostname", "<hostname>", 24, 63},
    {"email", R"([\w%+-](\.?[\w%+-])*@(<LABEL>\.){1,3}[a-zA-Z][a-zA-Z]+)", 25, 66},
    {"idn-email", "<email>", 25, 66},
    {"OCTET", R"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"},
    {"ipv4", R"(<OCTET>(\.<OCTET>){3})"},
    {"X", "[0-9a-fA-F]"},
    {"G", "<X>{1,4}"},
    {"ipv6",
     "<G>(:<G>){7}|::(<G>(:<G>){0,6})?|<G>::(<G>(:<G>){0,5})?|<G>:<G>::(<G>(:<G>){0,4})?|"
     "<G>(:<G>){2}::(<G>(:<G>){0,3})?|<G>(:<G>){3}::(<G>(:<G>){0,2})?|<G>(:<G>){4}::(<G>(:<G>)?)?|"
     "<G>(:<G>){5}::<G>?|<G>(:<G>){6}::|::ffff:<ipv4>"},
    {"ipvanyaddress", "<ipv4>|<ipv6>"},
    {"uuid", "<X>{8}(-<X>{4}){3}-<X>{12}"},
    {"HEAD", "<X>{8}-<X>{4}-"},
    {"TAIL", "<X>{3}-[89abAB]<X>{3}-<X>{12}"},
    {"uuid1", "<HEAD>1<TAIL>"},
    {"uuid3", "<HEAD>3<TAIL>"},
    {"uuid4", "<HEAD>4<TAIL>"},
    {"uuid5", "<HEAD>5<TAIL>"},
    {"uuid7", "<HEAD>7<TAIL>"},
    {"PATH", R"(([\w.~!$&()*+,;=:@/?-]|%<X><X>)*)"},
    {"uri", R"([a-z][a-z0-9+.-]*:(//[\w.-]+(:\d+)?([/?]<PATH>)?|/?[\w+]<PATH>)(#<PATH>)?)"},
    {"iri", "<uri>"},
    {"uri-reference", R"(<uri>|(/?[\w.~-]+([/?]<PATH>)?|/)?(#<PATH>)?)"},
    {"iri-reference", "<uri-reference>"},
    {"json-pointer", R"((/([\w.$@%+-]|~[01])*)*)"},
    {"B", "[A-Za-z0-9+/]"},
    {"base64", "(<B>{4})*(<B>[AQgw]==|<B>{2}[AEIMQUYcgkosw048]=)?"},
    {"byte", "<base64>"},
};

const FormatRow* format_row(std::string_view name) {
  const auto* const row = std::ranges::find(kFormatRows, name, &FormatRow::name);
  return row != std::end(kFormatRows) ? row : nullptr;
}

void expand_row(std::string_view pattern, std::string& out) {
  out += '(';
  for (size_t open = pattern.find('<'); open != std::string_view::npos; open = pattern.find('<')) {
    const size_t close = pattern.find('>');
    out += pattern.substr(0, open);
    expand_row(format_row(pattern.substr(open + 1, close - open - 1))->pattern, out);
    pattern.remove_prefix(close + 1);
  }
  out.append(pattern).append(")");
}

}  // namespace

bool is_annotation_format(std::string_view name) {
  constexpr std::string_view kNames[] = {"password", "binary", "path", "file-path", "directory-path"};
  return std::ranges::find(kNames, name) != std::end(kNames);
}

StringFormat string_format(const Json& keyword) {
  const FormatRow* const row = format_row(keyword.string());
  if (row == nullptr || row->name[0] < 'a')
    refuse(keyword, std::string("cannot be enforced for \"").append(printable(keyword.string())).append("\""));
  std::string pattern = "^";
  expand_row(row->pattern, pattern);
  return {Regex::parse(pattern += '$', keyword), row->most_repeats, row->most_characters};
}

}  // namespace nf::schema
