// gates/report/page.cpp: escapes text, and draws plots as SVG with integer coordinates.
#include "gates/report/page.h"

#include <algorithm>

#include "fixedpoint/elementary.h"
#include "host/os/error.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

using std::to_string;

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root{color-scheme:light dark}
body{font:15px/1.5 system-ui,sans-serif;max-width:62rem;margin:2rem auto;padding:0 1rem}
h2{margin:2rem 0 .5rem;font-size:1.15rem}
.verdict{padding:.6rem 1rem;border-radius:6px;color:#fff}.verdict b{text-transform:uppercase}
.pass{background:#1a7f37}.fail{background:#c62828}.skip{background:#8a6100}
.table{overflow:auto;max-height:34rem;margin:1rem 0}
table{border-collapse:collapse;font-variant-numeric:tabular-nums}
th,td{text-align:left;vertical-align:top;padding:.2rem 1.2rem .2rem 0;border-bottom:1px solid #8884;white-space:pre}
td:last-child{white-space:pre-wrap;overflow-wrap:anywhere}
svg{width:100%}svg text{font-size:13px;fill:currentColor}svg path{stroke:#8884}
.text{font:13px/1.6 ui-monospace,monospace;white-space:pre-wrap;overflow-wrap:anywhere}.lead{opacity:.55}
</style>
)";

constexpr const char* kColours[] = {"#1f77b4", "#e8833a", "#2ca02c", "#9467bd"};
constexpr int64_t kLeft = 60;  // of the area inside the axes
constexpr int64_t kWidth = 900;
constexpr int64_t kTop = 30;
constexpr int64_t kHeight = 220;
constexpr int64_t kDecade = 1000;  // steps of a logarithmic scale

// Control characters, and bytes that are no UTF-8, show as \xHH. A line break shows, and breaks the line.
std::string escaped(std::string_view text) {
  std::string html;
  while (!text.empty()) {
    const std::string_view character = text.substr(0, max<size_t>(valid_character_length(text), 1));
    if (character.find_first_of("<>&\"'") == 0) {
      html.append("&#").append(to_string(int{character[0]})).append(";");
    } else {
      html += character == "\n" ? "&#8629;\n" : printable(character);
    }
    text.remove_prefix(character.size());
  }
  return html;
}

// log10, in steps. That of 0 is below any other.
int64_t log_steps(Statistic value) {
  constexpr int64_t kLog10Of2 = 0x09A209A84FBCFF7A;
  if (value == Statistic{}) return -30 * kDecade;
  return multiply_saturating(times_unit(log2(value.dyadic()), kLog10Of2), kDecade, kLogBits);
}

// Whole decades that hold the values, down to ten below the largest.
class LogScale {
 public:
  explicit LogScale(const std::vector<Statistic>& values) {
    std::vector<Statistic> positive = values;
    std::erase(positive, Statistic{});
    if (positive.empty()) return;
    const auto [smallest, largest] = std::minmax_element(positive.begin(), positive.end());
    const auto decade = [](Statistic value) { return (log_steps(value) + 30 * kDecade) / kDecade - 30; };
    high_ = decade(*largest) + 1;
    low_ = max(decade(*smallest), high_ - 10);
  }

  int64_t decades() const { return high_ - low_; }
  int64_t along(int64_t length, Statistic value) const {
    return max<int64_t>(log_steps(value) - low_ * kDecade, 0) * length / (decades() * kDecade);
  }
  std::string label(int64_t decade) const {
    const int64_t power = low_ + decade;
    return (decade == 0 ? "≤ " : "") + (power == 0 ? "1" : std::string("1e").append(to_string(power)));
  }

 private:
  int64_t low_ = -12;
  int64_t high_ = -11;
};

std::string attribute(const char* name, const std::string& value) {
  return std::string(" ") + name + "=\"" + value + "\"";
}

std::string label(int64_t x, int64_t y, const char* anchor, std::string_view text) {
  return std::string("<text") + attribute("x", to_string(x)) + attribute("y", to_string(y)) +
         attribute("text-anchor", anchor) + ">" + escaped(text) + "</text>";
}

std::string box(int64_t x, int64_t y, int64_t width, int64_t height, const char* colour, std::string_view tip) {
  return std::string("<rect") + attribute("x", to_string(x)) + attribute("y", to_string(y)) +
         attribute("width", to_string(width)) + attribute("height", to_string(height)) + attribute("fill", colour) +
         "><title>" + escaped(tip) + "</title></rect>";
}

std::string grid_line(int64_t height, std::string_view text) {
  const int64_t y = kTop + kHeight - height;
  return std::string("<path d=\"M") + to_string(kLeft) + " " + to_string(y) + "h" + to_string(kWidth) + "\"/>" +
         label(kLeft - 8, y + 4, "end", text);
}

std::string tick(int64_t x, std::string_view text) { return label(kLeft + x, kTop + kHeight + 20, "middle", text); }

std::string figure(std::string_view axis, const std::string& content) {
  return R"(<svg viewBox="0 0 1000 300" role="img">)" + content +
         label(kLeft + kWidth / 2, kTop + kHeight + 42, "middle", axis) + "</svg>\n";
}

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

Page::Page(std::string_view title, const Verdict& verdict) : html_(kHead) {
  element("title", title).html_ += "</head><body>\n";
  element("h1", title).html_.append("<p class=\"verdict ").append(verdict.name());
  html_.append("\"><b>").append(verdict.name()).append("</b>");
  for (const std::string& reason : verdict.reasons) html_.append("<br>").append(escaped(reason));
  html_ += "</p>\n";
}

Page& Page::element(const std::string& tag, std::string_view text) {
  html_.append("<").append(tag).append(">").append(escaped(text)).append("</").append(tag).append(">");
  return *this;
}

Page& Page::table(const Table& rows) {
  html_ += R"(<div class="table"><table>)";
  for (const auto& row : rows) {
    html_ += "<tr>";
    for (const std::string& cell : row) element(&row == rows.data() ? "th" : "td", cell);
    html_ += "</tr>\n";
  }
  html_ += "</table></div>\n";
  return *this;
}

Page& Page::plot(const Plot& lines) {
  std::vector<Statistic> all;
  for (const Plot::Series& series : lines.series) all.insert(all.end(), series.values.begin(), series.values.end());
  const bool cosines = lines.scale == Plot::kCosines;
  const LogScale scale(cosines ? std::vector<Statistic>{} : all);
  const auto height_of = [&](Statistic value) {
    return cosines ? (round_shift_saturating(value.raw, Statistic::kBits - 16) + (1 << 16)) * kHeight >> 17
                   : scale.along(kHeight, value);
  };
  const auto x_of = [&lines](size_t place) {
    return static_cast<int64_t>(2 * place + 1) * kWidth / (2 * std::ssize(lines.places));
  };
  std::string svg;
  const int64_t gaps = cosines ? 4 : scale.decades();
  for (int64_t i = 0; i <= gaps; ++i) {
    svg += grid_line(i * kHeight / gaps, cosines ? to_digits(i - 2, 1, 1).c_str() : scale.label(i));
  }
  for (size_t i = 0; i < lines.places.size(); i += divide_up<size_t>(lines.places.size(), 12)) {
    svg += tick(x_of(i), lines.places[i]);
  }
  for (size_t index = 0; index < lines.series.size(); ++index) {
    const auto& [name, values] = lines.series[index];
    const char* const colour = kColours[index % std::size(kColours)];
    std::string points;
    for (size_t i = 0; i < values.size(); ++i) {
      const int64_t x = kLeft + x_of(i);
      const int64_t y = kTop + kHeight - height_of(values[i]);
      points.append(to_string(x)).append(",").append(to_string(y)).append(" ");
      if (values.size() <= 100) svg += box(x - 2, y - 2, 4, 4, colour, lines.places[i] + ": " + values[i].digits(3));
    }
    const int64_t key = kLeft + static_cast<int64_t>(index) * kWidth / 4;
    svg += std::string("<polyline fill=\"none\"") + attribute("stroke", colour) + attribute("points", points) + "/>" +
           box(key, 6, 10, 10, colour, name) + label(key + 16, 16, "start", name);
  }
  html_ += figure(lines.axis, svg);
  return *this;
}

Page& Page::histogram(std::string_view axis, const std::vector<Statistic>& values) {
  const LogScale scale(values);
  const int64_t bins = 4 * scale.decades();
  std::vector<int64_t> counts(static_cast<size_t>(bins));
  for (const Statistic value : values) ++counts[static_cast<size_t>(scale.along(bins, value))];
  const int64_t step = *std::max_element(counts.begin(), counts.end()) / 4 + 1;
  std::string svg;
  for (int64_t i = 0; i <= 4; ++i) svg += grid_line(i * kHeight / 4, to_string(i * step));
  for (int64_t i = 0; i <= scale.decades(); ++i) svg += tick(i * kWidth / scale.decades(), scale.label(i));
  for (int64_t i = 0; i < bins; ++i) {
    const int64_t count = counts[static_cast<size_t>(i)];
    const int64_t height = divide_up(count * kHeight, 4 * step);  // so that a lone outlier shows
    svg += box(kLeft + i * kWidth / bins, kTop + kHeight - height, kWidth / bins - 1, height, kColours[0],
               to_string(count));
  }
  html_ += figure(axis, svg);
  return *this;
}

Page& Page::shaded(std::string_view lead, const std::vector<Shaded>& pieces) {
  html_.append(R"(<p class="text"><span class="lead">)").append(escaped(lead)).append("</span>");
  for (const Shaded& piece : pieces) {
    const int64_t level = std::clamp<int64_t>(log_steps(piece.value) + 4 * kDecade, 0, 4 * kDecade);
    const int64_t percent = level * level * 85 / (16 * kDecade * kDecade);
    html_.append("<span style=\"background:rgb(240 70 40/").append(to_string(percent)).append("%)\"");
    html_.append(attribute("title", escaped(piece.tip))).append(">").append(escaped(piece.text)).append("</span>");
  }
  html_ += "</p>\n";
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

}  // namespace nf
