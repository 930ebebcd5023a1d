// gates/embedding/golden_vectors.cpp: runs the texts, and names the first whose digest has changed.
#include "gates/embedding/golden_vectors.h"

#include "host/json/json_keys.h"
#include "host/json/json_values.h"

namespace nf {

GoldenVectors GoldenVectors::read(const Json& expect) {
  GoldenVectors golden{.arithmetic_version = member_of(expect, "arithmetic-version").count(kArithmeticVersion)};
  const Json list = member_of(expect, "digests");
  if (!list.found()) return golden;
  if (!list.is_array()) list.fail("should be a list");
  golden.digests.emplace();
  for (const Json digest : list) golden.digests->push_back(read_digest(digest));
  return golden;
}

GateResult GoldenVectors::judge(const Settings& settings, EmbeddingTask task) const {
  const bool ranks = task == EmbeddingTask::kRerank;
  EmbeddingJob job(settings, task);
  job.check_texts();
  JsonWriter json;
  json.begin_object().key("digests").begin_array();
  size_t count = 0;
  size_t changed = 0;
  size_t first_changed = 0;
  const auto take = [&](Span<const TextResult> batch) {
    for (const TextResult& text : batch) {
      text.check();
      const Digest& digest = ranks ? text.relevance.digest : text.embedding.digest;
      json.value(to_hex(digest.bytes));
      if (digests && count < digests->size() && (*digests)[count] != digest && changed++ == 0) first_changed = count;
      ++count;
    }
    return true;
  };
  job.run(take, true);
  json.end_array().member("arithmetic_version", kArithmeticVersion);

  GateResult result{.summary = count_text(count, ranks ? "score" : "vector")};
  if (arithmetic_version != kArithmeticVersion) {
    result.verdict.reasons = {other_arithmetic("the golden run", arithmetic_version) + ": --record renews it"};
  } else if (digests && digests->size() != count) {
    result.verdict.fail(result.summary + " came, and the suite expects " + std::to_string(digests->size()));
  } else if (changed != 0) {
    json.member("first_difference", first_changed);
    result.verdict.fail(std::to_string(changed) + " of " + result.summary + " changed, first that of " +
                        (ranks ? "document " : "text ") + std::to_string(first_changed + 1) +
                        ": the text, an option, the mode or the model is not the same");
  } else if (count == 0) {
    result.verdict.reasons = {"there is no text"};
  } else if (!digests) {
    result.verdict.reasons = {"nothing is expected yet: run with --record"};
  } else {
    result.verdict.outcome = Verdict::kPass;
  }
  result.json = json.end_object().text();
  return result;
}

}  // namespace nf
