// host/openai/embeddings.cpp: POST /v1/embeddings, and /v1/rerank in the form that Cohere, Jina and llama-server share.
#include <algorithm>
#include <numeric>

#include "host/openai/call.h"

namespace nf::openai {
namespace {

std::string to_base64(std::string_view bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t size = min<size_t>(bytes.size() - at, 3);
    uint32_t group = 0;
    for (size_t i = 0; i < 3; ++i) group = group << 8 | (i < size ? static_cast<uint8_t>(bytes[at + i]) : 0U);
    for (size_t i = 0; i < 4; ++i) text += i <= size ? kDigits[group >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

// The texts of one request, which all go to one model.
class Texts {
 public:
  Texts(Call& call, const NamedModel& model)
      : call_(call), model_(model), flags_(call.fields.flag("truncate") ? uint32_t{NF_TRUNCATE} : 0) {
    call.check_model(model);
    call.fields.pass({"user"});
  }

  // Adds what frame(framer, flags) gives.
  void add(const auto& frame) try {
    tokens_ += framed_.emplace_back(frame(*model_.embedder, flags_)).ids.size();
  } catch (const TooLong& error) {
    const std::string& field = call_.fields.current();
    throw http::Refusal(400,
                        "item " + std::to_string(framed_.size()) + " of \"" + field + "\": " + error.what() +
                            (flags_ == 0 ? R"(: split it, or set "truncate")" : ""),
                        "context_length_exceeded", field);
  }

  // Calls evaluate(embedder, some texts) on the scheduler's thread, and returns the result for each text.
  template <class Result>
  std::vector<Result> run(const auto& evaluate) {
    call_.fields.refuse_others();
    const std::vector<size_t> starts = cut_into_parts();
    std::vector<Result> results(framed_.size());
    Job job{.parts = starts.size() - 1};
    job.compute = [&](size_t part) {
      const Span<const FramedText> some{&framed_[starts[part]], starts[part + 1] - starts[part]};
      std::ranges::move(evaluate(*model_.embedder, some), &results[starts[part]]);
    };
    Scheduler::Submission submission(call_.scheduler, std::move(job));
    for (size_t part = 0; part + 1 < starts.size(); ++part) {
      call_.await(submission, part);
      call_.caller.check();
    }
    return results;
  }

  // Opens the body, as far as its list.
  JsonWriter begin_body(const char* list) const {
    JsonWriter json;
    json.begin_object().member("object", "list").member("model", model_.name).key("usage").begin_object();
    json.member("prompt_tokens", tokens_).member("total_tokens", tokens_).end_object().key(list).begin_array();
    return json;
  }

 private:
  // Where each starts, and where the last ends. Large parts use threads best, but replies pause for each.
  std::vector<size_t> cut_into_parts() const {
    const size_t passes_per_thread = call_.models.generates() ? 1 : 8;
    const ContextOptions& options = model_.embedder->options();
    const size_t limit = passes_per_thread * options.batch * options.executor.workers;
    std::vector<size_t> starts{0};
    for (size_t i = 0, taken = 0; i < framed_.size(); taken += framed_[i++].ids.size()) {
      if (taken == 0 || taken + framed_[i].ids.size() <= limit) continue;
      starts.push_back(i);
      taken = 0;
    }
    starts.push_back(framed_.size());
    return starts;
  }

  Call& call_;
  const NamedModel& model_;
  uint32_t flags_;
  std::vector<FramedText> framed_;
  uint64_t tokens_ = 0;
};

}  // namespace

std::string embeddings(Call& call) {
  Fields& fields = call.fields;
  const NamedModel& model = call.models.embedder();
  Texts texts(call, model);
  const Json format = fields.take("encoding_format");
  if (!among({"float", "base64"}, format.string("float"))) format.fail("should be float or base64");
  const EmbedOptions options{
      .dimensions = static_cast<uint32_t>(fields.integer("dimensions", 0, 1, model.embedder->dimensions()))};
  for (const Json& input : list_inputs(fields.take("input"))) {
    if (input.is_string() ? input.string().empty() : input.is_array() && input.size() == 0) input.fail("is empty");
    texts.add([&](const Framer& framer, uint32_t flags) {
      return input.is_string() ? framer.text(input.string(), flags)
                               : framer.ids(read_tokens(input, *model.model), flags);
    });
  }
  const std::vector<Embedding> vectors = texts.run<Embedding>(
      [&](TextEmbedder& embedder, Span<const FramedText> some) { return embedder.embed(some, options); });

  JsonWriter json = texts.begin_body("data");
  for (size_t i = 0; i < vectors.size(); ++i) {
    json.begin_object().member("object", "embedding").member("index", i).key("embedding");
    format.string("") == "base64" ? json.value(to_base64(vector_bytes(vectors[i], VectorFormat::kFloat32)))
                                  : json.raw(vector_json(vectors[i], VectorFormat::kFloat32));
    json.member("digest", to_hex(vectors[i].digest.bytes)).end_object();
  }
  return json.end_array().end_object().text();
}

std::string rerank(Call& call) {
  Fields& fields = call.fields;
  Texts texts(call, call.models.reranker());
  const auto top_n = static_cast<size_t>(fields.integer("top_n", kMaxInputs, 1, INT32_MAX));
  const bool returns_documents = fields.flag("return_documents");
  const std::string_view query = fields.take("query").string();
  const Json list = fields.take("documents");
  if (!list.is_array() || list.size() == 0 || list.size() > kMaxInputs)
    list.fail("should be a list of 1 to " + std::to_string(kMaxInputs) + " texts");
  std::vector<std::string_view> documents;
  for (const Json document : list) {
    documents.push_back((document.is_object() ? document["text"] : document).string());
    texts.add([&](const Framer& framer, uint32_t flags) { return framer.pair(query, documents.back(), flags); });
  }
  const std::vector<Relevance> scores =
      texts.run<Relevance>([](TextEmbedder& embedder, Span<const FramedText> some) { return embedder.rank(some); });

  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::stable_sort(order, std::greater{}, [&](size_t index) { return scores[index].score; });
  order.resize(min(order.size(), top_n));
  JsonWriter json = texts.begin_body("results");
  for (const size_t index : order) {
    json.begin_object().member("index", index).member("relevance_score", relevance_text(scores[index].score));
    json.member("logit", score_text(scores[index].score)).member("digest", to_hex(scores[index].digest.bytes));
    if (returns_documents) json.key("document").begin_object().member("text", documents[index]).end_object();
    json.end_object();
  }
  return json.end_array().end_object().text();
}

}  // namespace nf::openai
