// gates/report/page.h: a report as one HTML page, with no script and nothing to fetch. Whatever it is given stays text.
#pragma once

#include "gates/report/charts.h"
#include "gates/report/verdict.h"

namespace nf {

using Table = std::vector<std::vector<std::string>>;  // its first row is the heading

// In aligned columns, for a terminal. Only the last column may hold more than ASCII.
std::string plain_text(const Table& table);

// With a first column, "verdict", in which the rows fail whose last cell has a remark.
Table with_verdicts(Table rows);

// A piece of text, the deeper in colour the larger its value, from 1e-4 to 1.
struct Shaded {
  std::string text;
  Statistic value;
  std::string tip;
};

// It starts with the verdict, and a table of the figures that were held to limits.
class Page {
 public:
  Page(std::string_view title, const Verdict& verdict);

  Page& heading(std::string_view text) { return element("h2", text); }
  Page& paragraph(std::string_view text) { return element("p", text); }
  Page& explain_kl();
  // A column headed "verdict" marks its rows. Each row after the heading may have one of `links`, a relative path that
  // its last cell leads to.
  Page& table(const Table& rows, const std::vector<std::string>& links = {});
  Page& chart(const auto& drawing) {
    body_ += drawing.svg();
    return *this;
  }
  Page& shaded(std::string_view lead, const std::vector<Shaded>& pieces);
  Page& shading_key();

  // `about` has pairs of a name and a text, which say what was run.
  std::string html(const Table& about = {}) const;

 private:
  Page& element(std::string_view tag, std::string_view text);

  std::string top_;
  std::string body_;
};

}  // namespace nf
