// gates/receipt/verify_job.cpp: `verify` from its settings to its report.
#include <future>

#include "gates/gates.h"
#include "gates/receipt/replay.h"
#include "gates/report/page.h"
#include "host/os/progress.h"
#include "host/settings/configured_model.h"
#include "host/settings/input.h"
#include "host/settings/logit_bias.h"
#include "host/timing.h"

namespace nf {
namespace {

// The file is hashed while it runs. If it is the wrong one, that explains whatever became of the replay.
Replay check_receipt(const Receipt& receipt, ConfiguredModel& loaded) {
  if (receipt.arithmetic_version != kArithmeticVersion) {
    return {{Verdict::kSkip, {other_arithmetic("the receipt", receipt.arithmetic_version)}}};
  }
  const auto hash = std::async(std::launch::async, model_hash, std::cref(loaded.files())).share();
  try {
    const auto size = static_cast<uint32_t>(receipt.tokens.size());
    nf_context_options options = loaded.context_options(loaded.model(), size, size);
    options.capacity = max(options.capacity, size);  // the run's -c may have passed the model's limit
    const Session session(loaded.model(), options);
    ProgressLine progress("verify");
    Replay result = replay(receipt, *session.handle(), [&](uint64_t done, uint64_t total) {
      if (hash.wait_for(std::chrono::seconds(0)) == std::future_status::ready && !(hash.get() == receipt.model)) {
        throw Error("wrong model");
      }
      progress.update(done, total);
    });
    if (hash.get() == receipt.model) return result;
  } catch (const Error&) {
    if (hash.get() == receipt.model) throw;
  }
  return {{Verdict::kFail,
           {"wrong model: the receipt was made with a file whose SHA-256 is " + to_hex(receipt.model.bytes) +
            ", and that of this one is " + to_hex(hash.get().bytes)}}};
}

// These can make a model say anything, so whoever reads the reply must see them.
void describe_steering(const Receipt& receipt, JsonWriter& json, Table& table) {
  if (!receipt.logit_bias.empty()) {
    const std::string biases = JsonWriter().array(format_logit_bias(receipt.logit_bias)).text();
    json.key("logit_bias").raw(biases);
    table.push_back({"logit bias", biases});
  }
  if (!receipt.constraint.empty()) {
    JsonWriter constraint;
    receipt.write_constraint(constraint);
    json.key("constraint").raw(constraint.text());
    table.push_back({"constraint", constraint.text()});
  }
}

GateResult run(const Settings& settings, const GateOutput& /*output*/) {
  const Receipt receipt = Receipt::read(JsonDocument::read(settings.required(kReceiptToVerify)).root());
  const std::string mode = kModeNames[static_cast<size_t>(receipt.mode)];
  ConfiguredModel loaded(settings, receipt.mode, receipt.long_rope);
  Replay result;
  Timing timing;
  timing.add(receipt.tokens.size(), [&] { result = check_receipt(receipt, loaded); });

  JsonWriter json;
  json.begin_object().member("verdict", result.verdict.name()).key("reasons").array(result.verdict.reasons);
  json.key("first_difference");
  result.first_difference ? json.value(*result.first_difference) : json.null();
  json.member("mode", mode).member("arithmetic_version", kArithmeticVersion);
  json.member("prompt_tokens", receipt.prompt_size).member("generated_tokens", receipt.generated().size());
  const std::string summary = std::to_string(receipt.prompt_size) + " prompt and " +
                              std::to_string(receipt.generated().size()) + " generated tokens, " + mode;
  Table table{{"receipt", summary}};
  if (result.verdict.outcome == Verdict::kPass) {  // only then is the text worth believing
    const std::string prompt = text_of(loaded.model(), receipt.prompt());
    const std::string text = text_of(loaded.model(), receipt.generated());
    const std::string digest = to_hex(receipt.digests.back().bytes);
    json.member("prompt", prompt).member("text", text).member("digest", digest);
    table.insert(table.end(), {{"prompt", json_string(prompt)}, {"reply", json_string(text)}, {"digest", digest}});
    describe_steering(receipt, json, table);
  }
  return {.verdict = result.verdict,
          .json = json.end_object().text(),
          .summary = summary,
          .table = plain_text(table),
          .page = Page("A receipt", result.verdict).table(table),
          .timings = JsonWriter().begin_object().member("seconds", timing.seconds().places(3)).end_object().text()};
}

}  // namespace

const Gate& verify_gate() {
  static const Gate kGate{
      .name = "verify",
      .groups = {model_flags(),
                 {"Report", {kOut}},
                 {"Engine (none of these changes a result)", {kKernel, kThreads, kBatch, kContextSize}}},
      .run = run};
  return kGate;
}

}  // namespace nf
