// gates/report/page.h: a report as one HTML page, with no script and nothing to fetch. Whatever it is given stays text.
#pragma once

#include <string_view>
#include <vector>

#include "gates/report/verdict.h"
#include "host/statistic.h"

namespace nf {

using Table = std::vector<std::vector<std::string>>;  // its first row is the heading

// In aligned columns, for a terminal. Only the last column may hold more than ASCII.
std::string plain_text(const Table& table);

// Lines over named places, such as positions or layers.
struct Plot {
  enum Scale : uint8_t {
    kLogarithmic,  // its floor stands for 0
    kCosines,      // linear, from -1 to 1
  };
  struct Series {
    std::string name;
    std::vector<Statistic> values;  // one for each place
  };

  std::string axis;
  std::vector<std::string> places;  // as many are labelled as fit
  std::vector<Series> series;       // up to four
  Scale scale = kLogarithmic;
};

// A piece of text, the deeper in colour the larger its value, from 1e-4 to 1.
struct Shaded {
  std::string text;
  Statistic value;
  std::string tip;
};

class Page {
 public:
  Page(std::string_view title, const Verdict& verdict);

  Page& heading(std::string_view text) { return element("h2", text); }
  Page& paragraph(std::string_view text) { return element("p", text); }
  Page& table(const Table& rows);
  Page& plot(const Plot& lines);
  // How many values fall in each quarter of a decade.
  Page& histogram(std::string_view axis, const std::vector<Statistic>& values);
  Page& shaded(std::string_view lead, const std::vector<Shaded>& pieces);
  Page& shading_key();

  std::string html() const { return html_ + "</body></html>"; }

 private:
  Page& element(const std::string& tag, std::string_view text);

  std::string html_;
};

}  // namespace nf
