// gates/report/page.cpp: the page's style, and its parts as HTML.
#include "gates/report/page.h"

#include <algorithm>
#include <utility>

#include "gates/report/markup.h"

namespace nf {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root{color-scheme:light dark}
body{font:15px/1.5 system-ui,sans-serif;max-width:56rem;margin:1.5rem auto;padding:0 1rem;overflow-wrap:break-word}
h1{font-size:1.6rem;line-height:1.25}h2{margin:2rem 0 .5rem;font-size:1.15rem}
.verdict{padding:.6rem 1rem;border-radius:6px;color:#fff}.verdict b{text-transform:uppercase}
p.pass{background:#1a7f37}p.fail{background:#c62828}p.skip{background:#8a6100}
tr.fail{background:#c6282828}tr.skip{background:#8a610028}tr.fail .word,tr.skip .word{font-weight:700}
dl{display:grid;grid-template-columns:max-content 1fr;gap:0 1rem}dt{opacity:.7}dd{margin:0;overflow-wrap:anywhere}
.table{overflow:auto;max-height:34rem;margin:1rem 0}
table{border-collapse:collapse;font-variant-numeric:tabular-nums}
th,td{text-align:left;vertical-align:top;padding:.2rem .6rem;border-bottom:1px solid #8884}td{white-space:pre}
td.long{white-space:pre-wrap;overflow-wrap:anywhere;min-width:8rem}
figure{margin:1rem 0;max-width:44rem}figcaption{text-align:center;font-size:.9em}
svg{width:100%}svg text{font-size:13px;fill:currentColor;stroke:Canvas;stroke-width:4;paint-order:stroke}
polyline{fill:none}.grid{stroke:#8884}
polyline.limit{stroke:#d33;stroke-width:2;stroke-dasharray:8 5}svg text.limit{fill:#d33}
.text{font:13px/1.6 ui-monospace,monospace;white-space:pre-wrap;overflow-wrap:anywhere}.lead{opacity:.55}
@media(max-width:32rem){table{font-size:13px}th,td{padding:.2rem .25rem;white-space:pre-wrap}
svg text{font-size:20px}}
</style>
)";

constexpr size_t kLongCell = 18;  // bytes, past which a cell may wrap

}  // namespace

std::string plain_text(const Table& table) {
  std::vector<size_t> widths;
  for (const auto& row : table) {
    widths.resize(max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : table) {
    for (size_t i = 0; i < row.size(); ++i) text.append(row[i]).append(widths[i] + 2 - row[i].size(), ' ');
    text.erase(text.find_last_not_of(' ') + 1).append("\n");
  }
  return text;
}

Table with_verdicts(Table rows) {
  for (auto& row : rows)
    row.insert(row.begin(), &row == rows.data() ? "verdict" : row.back().empty() ? "pass" : "fail");
  return rows;
}

Page::Page(std::string_view title, const Verdict& verdict) : body_(kHead) {
  element("title", title).body_ += "</head><body>\n";
  element("h1", title).body_.append("<p class=\"verdict ").append(verdict.name());
  body_.append("\"><b>").append(verdict.name()).append("</b>");
  for (const std::string& reason : verdict.reasons) body_.append("<br>").append(escaped(reason));
  top_ = std::exchange(body_, {}).append("</p>\n");

  Table checks{{"verdict", "figure", "measured", "limit"}};
  for (const Verdict::Check& one : verdict.checks)
    checks.push_back({one.held ? "pass" : "fail", one.figure, one.value.digits(4).c_str(), one.limit});
  if (checks.size() > 1) table(checks);
}

Page& Page::element(std::string_view tag, std::string_view text) {
  body_.append("<").append(tag).append(">").append(escaped(text)).append("</").append(tag).append(">");
  return *this;
}

Page& Page::explain_kl() {
  return paragraph(
      "KL (Kullback-Leibler divergence) says how far the candidate's odds for the next token are from the "
      "reference's: 0 is the same, 8-bit weights cost a small model about 0.001, and at 0.2 about one choice in five "
      "changes.");
}

Page& Page::table(const Table& rows, const std::vector<std::string>& links) {
  const auto verdicts = static_cast<size_t>(std::ranges::find(rows[0], "verdict") - rows[0].begin());
  body_ += R"(<div class="table"><table><tr>)";
  for (const std::string& cell : rows[0]) element("th", cell);
  body_ += "</tr>\n";
  for (size_t i = 1; i < rows.size(); ++i) {
    const std::vector<std::string>& row = rows[i];
    body_.append("<tr").append(verdicts < rows[0].size() ? attribute("class", row[verdicts]) : "").append(">");
    for (size_t column = 0; column < row.size(); ++column) {
      const bool is_link = column + 1 == row.size() && i <= links.size() && !links[i - 1].empty();
      body_ += column == verdicts               ? R"(<td class="word">)"
               : row[column].size() > kLongCell ? R"(<td class="long">)"
                                                : "<td>";
      if (is_link) body_.append("<a").append(attribute("href", links[i - 1])).append(">");
      body_.append(escaped(row[column])).append(is_link ? "</a></td>" : "</td>");
    }
    body_ += "</tr>\n";
  }
  body_ += "</table></div>\n";
  return *this;
}

Page& Page::shaded(std::string_view lead, const std::vector<Shaded>& pieces) {
  body_.append(R"(<p class="text"><span class="lead">)").append(escaped(lead)).append("</span>");
  for (const Shaded& piece : pieces) {
    body_.append("<span style=\"background:rgb(240 70 40/").append(std::to_string(shade_of(piece.value)));
    body_.append("%)\"")
        .append(attribute("title", piece.tip))
        .append(">")
        .append(escaped(piece.text))
        .append("</span>");
  }
  body_ += "</p>\n";
  return *this;
}

Page& Page::shading_key() {
  std::vector<Shaded> key;
  for (uint64_t parts = 10000; parts != 0; parts /= 10) {
    const Statistic value = Statistic::ratio(1, parts);
    key.push_back({std::string(" ") + value.digits(1) + " ", value, ""});
  }
  return shaded("key: ", key);
}

std::string Page::html(const Table& about) const {
  std::string html = top_ + "<dl>";
  for (const auto& pair : about)
    html.append("<dt>").append(escaped(pair[0])).append("</dt><dd>").append(escaped(pair[1])).append("</dd>");
  return html.append("</dl>\n").append(body_).append("</body></html>");
}

}  // namespace nf
