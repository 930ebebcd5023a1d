// cli/commands/rerank.cpp: nofloat rerank.
#include <algorithm>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "host/embed/embedding_job.h"

namespace nf::cli {
namespace {

constexpr Flag kTopN{"", "--top-n", "N", "list only the best N"};

struct RankedDocument {
  size_t index;
  Relevance relevance;
  size_t tokens;
  std::string label;  // its id, or how it starts
};

std::string label_of(const SourceText& source) {
  constexpr size_t kShownBytes = 60;
  if (!source.id.empty()) return printable(source.id);
  size_t size = min(source.text.size(), kShownBytes);
  while (size != 0 && size < source.text.size() && (source.text[size] & 0xC0) == 0x80) --size;
  std::string start = source.text.substr(0, size);
  std::ranges::replace_if(
      start, [](char c) { return c == '\n' || c == '\r' || c == '\t'; }, ' ');
  return printable(start) + (size < source.text.size() ? "..." : "");
}

int run_rerank(const Arguments& arguments) {
  const uint32_t top_n = arguments.integer(kTopN, UINT32_MAX, 1U, UINT32_MAX);
  EmbeddingJob job(arguments, EmbeddingTask::kRerank);
  job.check_texts();
  std::vector<RankedDocument> documents;
  const auto take = [&](Span<const TextResult> batch) {
    for (const TextResult& result : batch) {
      result.check();
      documents.push_back({documents.size(), result.relevance, result.tokens, label_of(result.source)});
    }
    return true;
  };
  job.run(take, true);

  std::vector<const RankedDocument*> best;
  best.reserve(documents.size());
  for (const RankedDocument& document : documents) best.push_back(&document);
  std::ranges::stable_sort(best, std::greater{}, [](const RankedDocument* one) { return one->relevance.score; });
  best.resize(min<size_t>(best.size(), top_n));
  if (!arguments.has(kJson)) {
    std::string table = padded("score", 13) + padded("index", 7) + "document\n";
    for (const RankedDocument* document : best) {
      table += padded(score_text(document->relevance.score).c_str(), 13) + padded(std::to_string(document->index), 7) +
               document->label + "\n";
    }
    print(table);
    note(job.summary());
    return kDone;
  }
  JsonWriter json;
  json.begin_object().key("scores").begin_array();
  for (const RankedDocument& document : documents) json.value(score_text(document.relevance.score));
  json.end_array().key("order").begin_array();
  for (const RankedDocument* document : best) json.value(document->index);
  json.end_array().key("digests").begin_array();
  for (const RankedDocument& document : documents) json.value(to_hex(document.relevance.digest.bytes));
  json.end_array().key("tokens").begin_array();
  for (const RankedDocument& document : documents) json.value(document.tokens);
  describe_context(job.embedder().options(), json.end_array());
  print(json.end_object());
  return kDone;
}

}  // namespace

Command rerank_command() {
  std::vector<FlagGroup> groups = rerank_flags();
  groups.insert(groups.end() - 1, {"Output", {kTopN, kJson}});
  return {"rerank",
          "Score how well each document answers a query",
          "(-m FILE | -hf OWNER/NAME) -p QUERY --document TEXT... [flags]",
          std::move(groups),
          {R"(nofloat rerank -hf cross-encoder/ms-marco-MiniLM-L6-v2 -p "Who purrs?" --document "Cats purr.")"
           R"( --document "Dogs bark.")",
           R"(nofloat rerank -m model.gguf -p "tides" --documents hits.jsonl --truncate --top-n 5 --json)"},
          run_rerank};
}

}  // namespace nf::cli
