// gates/inspect/probe_report.cpp: lists the vectors, and plots each kind by layer.
#include "gates/inspect/probe_report.h"

namespace nf {
namespace {

Table table_of(const Probe& probe) {
  Table rows{{"layer", "vectors", "cosine", "min", "max", "centred", "min", "max", "abs", "unbiased", "norm", "min",
              "max", ""}};
  for (const Probed& probed : probe.vectors) {
    std::vector<std::string> row{probed.site.layer_name(), probed.kind};
    for (const Cosines& cosines : {probed.cosines, probed.centred}) {
      for (const Statistic value : {cosines.mean, cosines.minimum, cosines.maximum})
        row.emplace_back(value.places(3).c_str());
    }
    row.emplace_back(probed.centred.mean_magnitude.places(3).c_str());
    row.emplace_back(probed.unbiased ? probed.unbiased->places(3).c_str() : "-");
    for (const Statistic value : {probed.lengths.mean, probed.lengths.minimum, probed.lengths.maximum}) {
      row.emplace_back(value.digits(4).c_str());
    }
    row.emplace_back(probed.collapse.empty() ? "" : "collapsed");
    rows.push_back(std::move(row));
  }
  return rows;
}

JsonWriter& write(JsonWriter& json, const MeanAndRange& extent) {
  return json.member("mean", extent.mean.digits(6))
      .member("min", extent.minimum.digits(6))
      .member("max", extent.maximum.digits(6));
}

void plot_kind(Page& page, const Probe& probe, std::string_view kind, Statistic max_cosine) {
  Plot cosines{"layer",
               {},
               {{"mean cosine", {}}, {"minimum", {}}, {"maximum", {}}, {"centred, mean magnitude", {}}},
               Plot::kCosines,
               {{"limit of the mean", max_cosine}}};
  Plot lengths{"layer", {}, {{"mean norm", {}}, {"minimum", {}}, {"maximum", {}}}};
  const auto add = [](Plot& plot, const Probed& probed, const MeanAndRange& extent) {
    plot.places.push_back(probed.site.layer_name());
    size_t line = 0;
    for (const Statistic value : {extent.mean, extent.minimum, extent.maximum})
      plot.series[line++].values.push_back(value);
  };
  for (const Probed& probed : probe.vectors) {
    if (probed.kind != kind) continue;
    add(cosines, probed, probed.cosines);
    cosines.series.back().values.push_back(probed.centred.mean_magnitude);
    add(lengths, probed, probed.lengths);
  }
  page.heading(std::string("The ").append(kind)).chart(cosines).chart(lengths);
}

}  // namespace

std::string ProbeReport::summary() const {
  std::string counted = std::to_string(probe.positions.size()) + " positions";
  const Probed* highest = nullptr;
  for (const Probed& probed : probe.vectors) {
    if (probed.site.step == Step::kFeedForwardResidual) continue;
    if (highest == nullptr || highest->cosines.mean < probed.cosines.mean) highest = &probed;
  }
  if (highest == nullptr) return counted;
  return counted + "; the cache's highest mean cosine is " + highest->cosines.mean.places(3) + ", in the " +
         highest->kind + " of layer " + highest->site.layer_name() +
         (highest->unbiased ? std::string(" (") + highest->unbiased->places(3) + " with no bias or rotation)" : "");
}

std::string ProbeReport::text() const {
  return (probe.vectors.empty() ? "" : plain_text(table_of(probe)) + "\n") + summary() + "\n";
}

std::string ProbeReport::json() const {
  JsonWriter json;
  json.begin_object().member("verdict", probe.verdict.name()).key("reasons").array(probe.verdict.reasons);
  json.member("max_cosine", max_cosine.digits()).member("arithmetic_version", kArithmeticVersion);
  json.key("ids").array(tokens).key("positions").array(probe.positions).key("vectors").begin_array();
  for (const Probed& probed : probe.vectors) {
    probed.site.write(json.begin_object()).member("kind", probed.kind).member("collapsed", !probed.collapse.empty());
    write(json.key("cosine").begin_object(), probed.cosines).end_object();
    write(json.key("centred_cosine").begin_object(), probed.centred);
    json.member("mean_abs", probed.centred.mean_magnitude.digits(6)).end_object();
    if (probed.unbiased) json.member("unbiased_cosine", probed.unbiased->digits(6));
    write(json.key("norm").begin_object(), probed.lengths).end_object().end_object();
  }
  return json.end_array().end_object().text();
}

Page ProbeReport::page() const {
  Page page("Likeness of positions", probe.verdict);
  page.paragraph(summary());
  std::set<std::string_view> plotted;
  for (const Probed& probed : probe.vectors) {
    if (plotted.insert(probed.kind).second) plot_kind(page, probe, probed.kind, max_cosine);
  }
  if (!probe.vectors.empty()) page.heading("Layers").table(with_verdicts(table_of(probe)));
  return page;
}

}  // namespace nf
