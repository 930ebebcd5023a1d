// gates/report/charts.cpp: draws with integer coordinates, in a box that is narrow enough to read on a phone.
#include "gates/report/charts.h"

#include <algorithm>
#include <utility>

#include "fixedpoint/elementary.h"
#include "gates/report/markup.h"

namespace nf {
namespace {

using std::to_string;

constexpr const char* kColours[] = {"#1f77b4", "#e8833a", "#2ca02c", "#9467bd"};
constexpr int64_t kLeft = 72;  // of the area inside the axes
constexpr int64_t kWidth = 540;
constexpr int64_t kTop = 16;
constexpr int64_t kHeight = 220;
constexpr int64_t kBottom = kTop + kHeight;
constexpr int64_t kMaxTicks = 6;
constexpr int64_t kDecade = 1000;  // steps of a logarithmic scale

// log10, in steps. That of 0 is below any other.
int64_t log_steps(Statistic value) {
  constexpr int64_t kLog10Of2 = 0x09A209A84FBCFF7A;
  if (value == Statistic{}) return -30 * kDecade;
  return multiply_saturating(times_unit(log2(value.dyadic()), kLog10Of2), kDecade, kLogBits);
}

// Whole decades that hold the values and the limits, down to ten below the largest.
class LogScale {
 public:
  LogScale(std::vector<Statistic> values, const std::vector<Limit>& limits) {
    for (const Limit& limit : limits) values.push_back(limit.value);
    std::erase(values, Statistic{});
    if (values.empty()) return;
    const auto [smallest, largest] = std::minmax_element(values.begin(), values.end());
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
    return (decade == 0 ? "≤" : "") + (power == 0 ? "1" : std::string("1e").append(to_string(power)));
  }

 private:
  int64_t low_ = -12;
  int64_t high_ = -11;
};

// Coordinates run rightwards and upwards from the corner of the axes.
class Canvas {
 public:
  void label(int64_t x, int64_t y, const char* anchor, std::string_view text, const char* kind = "") {
    open("text", x, y).append(attribute("text-anchor", anchor)).append(attribute("class", kind));
    svg_.append(">").append(escaped(text)).append("</text>");
  }
  void box(int64_t x, int64_t y, int64_t width, int64_t height, const char* colour, std::string_view tip) {
    open("rect", x, y + height).append(attribute("width", to_string(width)));
    svg_.append(attribute("height", to_string(height))).append(attribute("fill", colour));
    svg_.append("><title>").append(escaped(tip)).append("</title></rect>");
  }
  void line(const std::vector<std::pair<int64_t, int64_t>>& points, const char* kind, const char* colour = "") {
    std::string list;
    for (const auto& [x, y] : points) list.append(to_string(kLeft + x) + "," + to_string(kBottom - y) + " ");
    svg_.append("<polyline").append(attribute("class", kind)).append(attribute("stroke", colour));
    svg_.append(attribute("points", list)).append("/>");
  }

  void grid_line(int64_t y, std::string_view text) {
    line({{0, y}, {kWidth, y}}, "grid");
    label(-8, y - 4, "end", text);
  }
  void grid(const LogScale& scale) {
    for (int64_t i = 0; i <= scale.decades(); ++i) grid_line(i * kHeight / scale.decades(), scale.label(i));
  }
  void tick(int64_t x, std::string_view text) { label(x, -24, "middle", text); }
  void level_limit(int64_t y, const Limit& limit) {
    line({{0, y}, {kWidth, y}}, "limit");
    label(kWidth, y + 5, "end", limit.name + " " + limit.value.digits(3), "limit");
  }

  // `key` is HTML.
  std::string figure(std::string_view axis, const std::string& key = {}) const {
    return std::string(R"(<figure><svg viewBox="0 0 640 270" role="img")") + attribute("aria-label", axis) + ">" +
           svg_ + "</svg><figcaption>" + escaped(axis) + key + "</figcaption></figure>\n";
  }

 private:
  std::string& open(const char* tag, int64_t x, int64_t y) {
    svg_.append("<").append(tag).append(attribute("x", to_string(kLeft + x)));
    return svg_.append(attribute("y", to_string(kBottom - y)));
  }

  std::string svg_;
};

}  // namespace

std::string Plot::svg() const {
  std::vector<Statistic> all;
  for (const Series& one : series) all.insert(all.end(), one.values.begin(), one.values.end());
  const LogScale decades(all, limits);
  const auto y_of = [&](Statistic value) {
    return scale == kCosines ? (round_shift_saturating(value.raw, Statistic::kBits - 16) + (1 << 16)) * kHeight >> 17
                             : decades.along(kHeight, value);
  };
  const auto x_of = [this](size_t place) {
    return static_cast<int64_t>(2 * place + 1) * kWidth / (2 * std::ssize(places));
  };
  Canvas canvas;
  if (scale == kLogarithmic) canvas.grid(decades);
  for (int64_t i = 0; scale == kCosines && i <= 4; ++i)
    canvas.grid_line(i * kHeight / 4, to_digits(i - 2, 1, 1).c_str());
  for (size_t i = 0; i < places.size(); i += divide_up<size_t>(places.size(), kMaxTicks))
    canvas.tick(x_of(i), places[i]);
  std::string key = "<br>";
  for (size_t index = 0; index < series.size(); ++index) {
    const auto& [name, values] = series[index];
    const char* const colour = kColours[index % std::size(kColours)];
    std::vector<std::pair<int64_t, int64_t>> points;
    for (size_t i = 0; i < values.size(); ++i) {
      const auto [x, y] = points.emplace_back(x_of(i), y_of(values[i]));
      if (values.size() <= 100) canvas.box(x - 2, y - 2, 4, 4, colour, places[i] + ": " + values[i].digits(3));
    }
    canvas.line(points, "series", colour);
    key.append(" <span style=\"color:").append(colour).append("\">■</span>&nbsp;").append(escaped(name));
  }
  for (const Limit& limit : limits) canvas.level_limit(y_of(limit.value), limit);
  return canvas.figure(axis, key);
}

std::string Histogram::svg() const {
  const LogScale scale(values, limits);
  const int64_t bins = 4 * scale.decades();
  std::vector<int64_t> counts(static_cast<size_t>(bins));
  for (const Statistic value : values) ++counts[static_cast<size_t>(scale.along(bins, value))];
  const int64_t step = *std::max_element(counts.begin(), counts.end()) / 4 + 1;
  Canvas canvas;
  for (int64_t i = 0; i <= 4; ++i) canvas.grid_line(i * kHeight / 4, to_string(i * step));
  for (int64_t i = 0; i <= scale.decades(); i += divide_up(scale.decades(), kMaxTicks))
    canvas.tick(i * kWidth / scale.decades(), scale.label(i));
  for (int64_t i = 0; i < bins; ++i) {
    const int64_t count = counts[static_cast<size_t>(i)];
    const int64_t height = divide_up(count * kHeight, 4 * step);  // so that a lone outlier shows
    canvas.box(i * kWidth / bins, 0, kWidth / bins - 1, height, kColours[0], to_string(count));
  }
  int64_t y = kHeight;
  for (const Limit& limit : limits) {
    const int64_t x = scale.along(kWidth, limit.value);
    const bool on_left = x > kWidth / 2;
    canvas.line({{x, 0}, {x, kHeight}}, "limit");
    canvas.label(x + (on_left ? -6 : 6), y -= 22, on_left ? "end" : "start", limit.name + " " + limit.value.digits(3),
                 "limit");
  }
  return canvas.figure(axis);
}

std::string SizeChart::svg() const {
  constexpr int64_t kMargin = 40;
  std::vector<Statistic> errors;
  for (const File& file : files) errors.push_back(file.error);
  const LogScale scale(errors, {limit});
  const auto [smallest, largest] = std::ranges::minmax(files, {}, &File::bytes);
  const uint64_t least = smallest.bytes;
  const uint64_t range = largest.bytes - least;
  const auto x_of = [&](uint64_t bytes) {
    return range == 0 ? kWidth / 2 : kMargin + static_cast<int64_t>((bytes - least) * (kWidth - 2 * kMargin) / range);
  };
  Canvas canvas;
  canvas.grid(scale);
  for (uint64_t i = 0; i <= (range == 0 ? 0 : 3); ++i)
    canvas.tick(x_of(least + range * i / 3), size_text(least + range * i / 3));
  canvas.level_limit(scale.along(kHeight, limit.value), limit);
  bool below = false;  // neighbours' names go on opposite sides
  for (const File& file : files) {
    const int64_t x = x_of(file.bytes);
    const int64_t y = scale.along(kHeight, file.error);
    canvas.box(x - 5, y - 5, 10, 10, file.passed ? "#1a7f37" : "#c62828",
               size_text(file.bytes) + ": " + file.error.digits(3));
    canvas.label(x, std::exchange(below, !below) ? y - 22 : y + 10, "middle", file.name);
  }
  return canvas.figure(axis);
}

std::string size_text(uint64_t bytes) {
  const int bits = bytes >> 30 != 0 ? 30 : bytes >> 20 != 0 ? 20 : 10;
  return std::string(to_places(static_cast<int64_t>(bytes), bits, bits == 30 ? 2 : 1).c_str())
      .append(bits == 30   ? " GiB"
              : bits == 20 ? " MiB"
                           : " KiB");
}

int64_t shade_of(Statistic value) {
  const int64_t level = std::clamp<int64_t>(log_steps(value) + 4 * kDecade, 0, 4 * kDecade);
  return level * level * 85 / (16 * kDecade * kDecade);
}

}  // namespace nf
