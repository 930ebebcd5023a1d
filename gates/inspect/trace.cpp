// gates/inspect/trace.cpp: sums each recorded row, and words the result.
#include "gates/inspect/trace.h"

#include "gates/inspect/lengths.h"

namespace nf {

void StepSummary::add(const Row& row) {
  if (count == 0) first_values.assign(row.data(), row.data() + min(row.size(), kShownValues));
  count += row.size();
  squares += sum_of_squares(row);
  for (const int64_t value : row) {
    minimum = min(minimum, value);
    maximum = max(maximum, value);
    sum += Wide::of(value);
  }
}

Statistic StepSummary::mean() const {
  const Wide size = divide((sum.negative() ? -sum : sum) << kFractionBits, count)
                    << (Statistic::kBits - kFractionBits - site.fraction_bits());
  return {sum.negative() ? -size : size};
}

Statistic StepSummary::rms() const { return root_mean_square(squares, count, site.fraction_bits()); }

Table Trace::table() const {
  constexpr int kDigits = 5;
  Table rows{{"layer", "step", "minimum", "maximum", "mean", "RMS", "headroom", "position", "first values there"}};
  for (const StepSummary& step : steps) {
    const auto real = [&step](int64_t raw) { return to_digits(raw, step.site.fraction_bits(), kDigits); };
    std::string values;
    for (const int64_t value : step.first_values) values.append(values.empty() ? "" : " ").append(real(value).c_str());
    rows.push_back({step.site.layer_name(), step.site.step_name(), real(step.minimum).c_str(),
                    real(step.maximum).c_str(), step.mean().digits(kDigits).c_str(), step.rms().digits(kDigits).c_str(),
                    std::to_string(step.headroom()), std::to_string(step.position), values});
  }
  return rows;
}

void Trace::write(JsonWriter& json) const {
  json.begin_array();
  for (const StepSummary& step : steps) {
    const auto exact = [&step](int64_t raw) { return to_digits(raw, step.site.fraction_bits(), 40); };
    step.site.write(json.begin_object()).member("count", step.count);
    json.member("min", exact(step.minimum)).member("max", exact(step.maximum));
    json.member("mean", step.mean().digits()).member("rms", step.rms().digits());
    json.member("headroom_bits", step.headroom()).member("position", step.position).key("first_values").begin_array();
    for (const int64_t value : step.first_values) json.value(exact(value));
    json.end_array().end_object();
  }
  json.end_array();
}

Trace trace(const Runner& runner, Span<const Token> tokens, const TraceOptions& options) {
  const Selection& selection = options.selection;
  const uint32_t end = selection.end(tokens.size());
  Recorder recorder(runner, tokens.first(end), selection);
  std::map<std::pair<Site, uint32_t>, StepSummary> summaries;
  while (!recorder.done()) {
    const StepFrame& frame = recorder.run(recorder.next_end());
    if (!recorder.overflow()) selection.check_steps(frame);
    for (const auto& [site, rows] : frame.rows) {
      for (uint32_t position = frame.begin; position < frame.end; ++position) {
        const Row& row = rows[position - frame.begin];
        if (row.empty() || !selection.has(position)) continue;
        const std::pair key{site, options.each_position ? position : 0};
        summaries.try_emplace(key, StepSummary{site, position}).first->second.add(row);
      }
    }
    if (options.dumps != nullptr) options.dumps->add(frame);
    if (options.progress) options.progress(frame.end, end);
  }
  Trace result{{}, recorder.overflow()};
  for (auto& [key, summary] : summaries) result.steps.push_back(std::move(summary));
  return result;
}

}  // namespace nf
