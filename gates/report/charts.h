// gates/report/charts.h: the charts of a report's page, as SVG.
#pragma once

#include <string_view>
#include <vector>

#include "host/statistic.h"

namespace nf {

// A value that a chart draws as a dashed line.
struct Limit {
  std::string name;
  Statistic value;
};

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
  std::vector<Limit> limits{};

  std::string svg() const;
};

// How many values fall in each quarter of a decade.
struct Histogram {
  std::string axis;
  const std::vector<Statistic>& values;
  std::vector<Limit> limits{};

  std::string svg() const;
};

// Files, with their sizes along and their errors up.
struct SizeChart {
  struct File {
    std::string name;
    uint64_t bytes;
    Statistic error;
    bool passed;
  };

  std::string axis;
  std::vector<File> files;  // at least one
  Limit limit;

  std::string svg() const;
};

// "94.3 MiB"
std::string size_text(uint64_t bytes);
// How opaque to shade a value, in percent: from none at 1e-4 to most at 1.
int64_t shade_of(Statistic value);

}  // namespace nf
