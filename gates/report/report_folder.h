// gates/report/report_folder.h: the files that make up a report, and the replacing of an earlier one.
#pragma once

#include <string>

namespace nf {

// The folder inside a report for that of a case or a candidate. The number keeps apart names that are spelled alike.
std::string inner_folder(size_t number, std::string_view name);
// Whether `inner_folder` could have given it, so that it is safe in a path and in a link.
bool is_inner_folder(std::string_view name);

// A hidden folder inside a report's, where the next report grows. Unless that is finished, the earlier one stays.
class NextReport {
 public:
  explicit NextReport(std::string folder);
  NextReport(const NextReport&) = delete;
  NextReport& operator=(const NextReport&) = delete;
  ~NextReport();

  const std::string& path() const { return path_; }
  // Moves the files up, each over any of its name. With `whole`, the rest of the earlier report goes first. No other
  // file of the folder is touched.
  void replace(bool whole) const;

 private:
  std::string folder_;
  std::string path_;
};

}  // namespace nf
