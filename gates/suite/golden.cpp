// gates/suite/golden.cpp: finds the first token at which a run leaves what was expected, and the margin there.
#include "gates/suite/golden.h"

#include <algorithm>

#include "gates/accuracy/row_statistics.h"
#include "gates/receipt/replay.h"
#include "host/hashing.h"
#include "host/json/json_writer.h"
#include "host/settings/input.h"

namespace nf {
namespace {

template <class List>
size_t shared_length(const List& a, const List& b) {
  return static_cast<size_t>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

// The token that holds a byte of the text, or else the end.
size_t token_at(const nf_model& model, const std::vector<Token>& ids, size_t byte) {
  const auto ends_before = [&](const Token& id) {
    if (!model.tokenizer_status.ok() ||
        !std::all_of(ids.data(), &id + 1, [&](Token t) { return model.tokenizer.contains(t); }))
      return false;
    return detokenize(model, {ids.data(), static_cast<size_t>(&id - ids.data()) + 1}, NF_NO_BOS).size() <= byte;
  };
  return static_cast<size_t>(std::partition_point(ids.begin(), ids.end(), ends_before) - ids.begin());
}

// The margin is the run's token's over the expected one or, if only text was expected, the best token's over the next.
std::string explain(const Completion& run, size_t index, std::optional<Token> wanted, const std::string& expected,
                    JsonWriter& json) {
  const nf_model& model = *run.context.model;
  Sequence& sequence = run.context.sequence;
  const std::string start = "generated token " + std::to_string(index) + " differs: expected " + expected;
  json.member("first_difference", index);
  if (index == run.ids().size()) return start + ", but the run had ended";

  const Token got = run.ids()[index];
  Span<const int32_t> row;
  check(sequence.rewind(static_cast<uint32_t>(run.prompt_size + index)));
  check(sequence.logits(row));
  const bool comparable = wanted && static_cast<size_t>(*wanted) < row.size();
  const Numeral margin = comparable ? margin_between(row, got, *wanted) : Distribution(row).margin().places(6);
  json.member("margin", margin);
  return start + ", got " + name_token(model, got) + ", with a margin of " + margin +
         (comparable ? "" : " between the top two");
}

}  // namespace

Golden Golden::read(const Json& ids, const Json& text, const Json& digest, const Json& arithmetic_version) {
  Golden golden{.arithmetic_version = arithmetic_version.count(kArithmeticVersion)};
  if (ids.found()) golden.ids = read_ids(ids);
  if (text.found()) golden.text = text.string();
  if (digest.found()) golden.digest = to_hex(read_digest(digest).bytes);
  return golden;
}

GateResult judge_golden(const Completion& run, const Golden& expected) {
  GateResult result;
  const nf_model& model = *run.context.model;
  const std::vector<Token> ids(run.ids().begin(), run.ids().end());
  const std::string reply = model.tokenizer_status.ok() ? std::string(run.text) : format_ids(ids);
  const std::string text(JsonDocument(json_string(reply), "text").root().string());  // as a suite would hold it
  const std::string digest = to_hex(run.context.sequence.digest().bytes);
  JsonWriter json;
  json.begin_object().key("ids").array(ids).member("text", text).member("digest", digest);
  json.member("arithmetic_version", kArithmeticVersion);
  result.summary = count_text(ids.size(), "token");

  if (expected.arithmetic_version != kArithmeticVersion) {
    result.verdict.reasons = {other_arithmetic("the golden run", expected.arithmetic_version) + ": --record renews it"};
  } else if (expected.ids && ids != *expected.ids) {
    const size_t index = shared_length(ids, *expected.ids);
    const auto wanted = index < expected.ids->size() ? std::optional((*expected.ids)[index]) : std::nullopt;
    result.verdict = {Verdict::kFail,
                      {explain(run, index, wanted, wanted ? name_token(model, *wanted) : "the end", json)}};
  } else if (expected.text && text != *expected.text) {
    const size_t byte = shared_length(text, *expected.text);
    const std::string rest = byte < expected.text->size() ? json_string(expected.text->substr(byte, 24)) : "the end";
    result.verdict = {Verdict::kFail,
                      {explain(run, token_at(model, ids, byte), {}, rest + " at byte " + std::to_string(byte), json)}};
  } else if (expected.digest && digest != *expected.digest) {
    result.verdict = {Verdict::kFail,
                      {"the digest is " + digest +
                       ", not the expected one: the prompt, mode, model or arithmetic version has changed"}};
  } else if (ids.empty()) {
    result.verdict.reasons = {"no token was generated"};
  } else if (!expected.ids && !expected.text && !expected.digest) {
    result.verdict.reasons = {"nothing is expected yet: run with --record"};
  } else {
    result.verdict.outcome = Verdict::kPass;
  }
  result.json = json.end_object().text();
  return result;
}

}  // namespace nf
