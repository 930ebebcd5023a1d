// gates/accuracy/distribution_gate.cpp: cuts the text into windows, and turns each into a record with one object for
// each row.
#include "gates/accuracy/distribution_gate.h"

#include <charconv>
#include <map>
#include <numeric>
#include <optional>

#include "gates/accuracy/npy.h"
#include "host/hashing.h"
#include "host/json/json_writer.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

constexpr std::string_view kLongContext = "0:160:64,32768:1025:64,131072:4097:64";
constexpr size_t kLeadTokens = 12;

// Control tokens are spelled out. An id stands in for text that the model cannot give.
std::string token_label(const nf_model& model, Token token) {
  if (token == kNoToken) return {};
  if (!model.tokenizer_status.ok() || !model.tokenizer.contains(token))
    return std::string("[").append(std::to_string(token)) + "]";
  return detokenize(model, {&token, 1}, NF_NO_BOS | NF_SPECIAL);
}

// The text of each token in turn. A character that spans tokens goes to the last of them.
std::vector<std::string> texts_of(const nf_model& model, Span<const Token> tokens) {
  std::vector<std::string> texts;
  for (const Token token : tokens) texts.push_back(token_label(model, token));
  for (size_t i = 0; i + 1 < texts.size(); ++i) {
    size_t start = texts[i].size();
    while (start > 0 && (texts[i][--start] & 0xC0) == 0x80) continue;
    const std::string last = texts[i].substr(start);
    if (last.empty() || last.size() > 3 || valid_character_length(last) != 0) continue;
    texts[i + 1].insert(0, last);
    texts[i].resize(start);
  }
  return texts;
}

// One side's row, with all that its part of a record needs but the other side's choice.
class ScoredRow {
 public:
  // `position` is in the whole text.
  ScoredRow(const Lockstep& gate, Span<int32_t> logits, size_t position, Sampler& sampler)
      : model_(*gate.reference->handle()->model),
        row_(logits),
        target_(position + 1 < gate.tokens.size() ? gate.tokens[position + 1] : kNoToken),
        sample_(sampler.pick(*gate.reference->sequence().options().kernels, logits, gate.tokens.first(position + 1),
                             gate.sampling)),
        sha256_(gate.hash_rows ? to_hex(hash_row(logits).bytes) : "") {}

  const Distribution& row() const { return row_; }

  // Writes how this row differs from the reference's. `lossless` may be null.
  void compare_with(const ScoredRow& reference, const ScoredRow* lossless, JsonWriter& json) const {
    const Divergence divergence = compare(reference.row_, row_);
    target_ == kNoToken ? json.key("target").null() : json.member("target", target_);
    json.member("kl", divergence.kl.digits(kDigits));
    json.member("total_variation", divergence.total_variation.digits(kDigits));
    json.member("largest_difference", divergence.largest_difference.digits(kDigits));
    reference.write(*this, json.key("reference"));
    write(reference, json.key("candidate"));
    if (lossless == nullptr) return;
    lossless->write(reference, json.key("lossless"));
    json.member("file_kl", compare(reference.row_, lossless->row_).kl.digits(kDigits));
    json.member("mode_kl", compare(lossless->row_, row_).kl.digits(kDigits));
  }

 private:
  static constexpr int kDigits = 10;  // enough that the report can be computed from the records

  void write(const ScoredRow& other, JsonWriter& json) const {
    json.begin_object().key("nll");
    target_ == kNoToken ? json.null() : json.value(row_.negative_log_likelihood(target_).digits(kDigits));
    json.member("top1", row_.top()).member("top1_text", token_label(model_, row_.top()));
    json.member("top1_probability", row_.probability(row_.top()).digits(6));
    json.member("other_top1_probability", row_.probability(other.row_.top()).digits(6));
    json.member("margin", row_.margin().digits(kDigits)).member("sample", sample_);
    if (!sha256_.empty()) json.member("sha256", sha256_);
    json.end_object();
  }

  const nf_model& model_;
  Distribution row_;
  Token target_;
  Token sample_;
  std::string sha256_;
};

uint64_t eight_bit_products(const Lockstep::Candidate& candidate) {
  return candidate.session != nullptr ? candidate.session->sequence().eight_bit_products() : 0;
}

// Calls body(index, worker) on the executor's threads, and then throws what the earliest call threw, if any did.
void for_each_throwing(const Executor& executor, size_t count, const std::function<void(size_t, uint32_t)>& body) {
  std::vector<std::exception_ptr> failures(count);
  check(executor.for_each(static_cast<uint32_t>(count), [&](uint32_t index, uint32_t worker) {
    try {
      body(index, worker);
    } catch (...) {
      failures[index] = std::current_exception();
    }
  }));
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace

std::string Window::name() const {
  return std::to_string(offset) + ":" + std::to_string(prefix) + ":" + std::to_string(rows);
}

std::vector<Window> parse_windows(std::string_view list) {
  constexpr std::string_view kSeparators = ", \t\r\n";
  if (lower_case(list) == "long") list = kLongContext;
  std::vector<Window> windows;
  size_t at = min(list.find_first_not_of(kSeparators), list.size());
  do {
    const std::string_view name = list.substr(at, list.find_first_of(kSeparators, at) - at);
    Window& window = windows.emplace_back();
    const char* next = name.data();
    const char* const end = next + name.size();
    for (uint32_t* const field : {&window.offset, &window.prefix, &window.rows}) {
      const auto [stop, error] = std::from_chars(next, end, *field);
      const bool last = field == &window.rows;
      if (error != std::errc{} || (last ? stop != end : stop == end || *stop != ':') ||
          (*field == 0 && field != &window.offset)) {
        throw Error("a window is offset:prefix:rows, with a prefix and rows of at least 1, not \"" + printable(name) +
                    "\"");
      }
      next = last ? end : stop + 1;
    }
    window.split = max(window.prefix - 1, 1U);
    at = list.find_first_not_of(kSeparators, at + name.size());
  } while (at < list.size());
  return windows;
}

std::vector<Window> chunk_windows(size_t tokens, uint32_t chunk, uint32_t split, uint32_t max_chunks) {
  std::vector<Window> windows(min<size_t>(count_chunks(tokens, chunk), max_chunks));
  for (uint32_t i = 0; i < windows.size(); ++i) windows[i] = {i * chunk, split + 1, chunk - split - 1, split};
  return windows;
}

void check_same_vocabulary(const nf_model& reference, const nf_model& model) {
  const std::string start = "the reference is not the same model: ";
  if (reference.vocabulary() != model.vocabulary()) {
    throw Error(start + "its vocabulary has " + std::to_string(reference.vocabulary()) + " tokens, not " +
                std::to_string(model.vocabulary()));
  }
  for (const nf_model* side : {&reference, &model}) check(side->tokenizer_status, "cannot compare the vocabularies");
  for (Token token = 0; reference.tokenizer.contains(token) && model.tokenizer.contains(token); ++token) {
    const Text theirs = reference.tokenizer.stored(token);
    const Text ours = model.tokenizer.stored(token);
    const auto is_padding = [token](const nf_model& side) {
      return side.tokenizer.has_kind(token, TokenKind::kUnused);
    };
    if (theirs == ours || is_padding(reference) || is_padding(model)) continue;  // converters name padding freely
    throw Error(start + "token " + std::to_string(token) + " of its vocabulary is \"" + printable(view(theirs)) +
                "\", not \"" + printable(view(ours)) + "\"");
  }
}

std::vector<std::string> Lockstep::measure(size_t index, const Window& window) {
  const nf_model& model = *reference->handle()->model;
  const Executor& executor = reference->sequence().options().executor;
  const size_t width = model.vocabulary();
  const auto size = static_cast<size_t>(window.inputs());
  const size_t first_row = window.prefix - 1;
  const Span<const Token> text = tokens.slice(window.offset, min(size + 1, tokens.size() - window.offset));
  std::vector<Token> inputs(text.begin(), text.begin() + size);
  if (bos != kNoToken) inputs[0] = bos;
  const size_t first_text = window.prefix - min<size_t>(window.prefix, kLeadTokens);
  std::vector<std::string> texts = texts_of(model, text.from(first_text));
  texts.emplace_back();  // for a row with no target

  // Side 0 is the reference, and each candidate has two more: its own, and its lossless one.
  std::vector<const Session*> sessions{reference};
  for (const Candidate& candidate : candidates)
    sessions.insert(sessions.end(), {candidate.session, candidate.lossless});
  const size_t max_rows = rows_at_once(reference->sequence());
  if (!memory) memory = allocate(uint64_t{sessions.size()} * max_rows * width * sizeof(int32_t));
  const auto buffer = [&](size_t side, size_t row, size_t count) -> Span<int32_t> {
    return {reinterpret_cast<int32_t*>(memory.get()) + (side * max_rows + row) * width, count * width};
  };
  const auto run_to = [&](size_t end, size_t rows) {
    const size_t count = end - reference->sequence().size();
    forward.add(count, [&] {
      for (size_t side = 0; side < sessions.size(); ++side) {
        if (sessions[side] == nullptr) continue;
        advance(sessions[side]->sequence(), {inputs.data(), end}, window.split, buffer(side, 0, rows));
      }
    });
    if (advanced) advanced(count);
  };

  std::map<size_t, OutputFile> saved;  // by side
  const auto save = [&](size_t side, const std::string& prefix, const char* ending) {
    if (prefix.empty()) return;
    write_npy_header(saved.try_emplace(side, prefix + std::to_string(index) + ending, IfExists::kFail).first->second,
                     window.rows, width);
  };
  save(0, logits_prefix, "-reference.npy");
  for (size_t i = 0; i < candidates.size(); ++i) save(1 + 2 * i, candidates[i].logits_prefix, "-candidate.npy");
  for (const Session* session : sessions) {
    if (session != nullptr) check(session->sequence().rewind(0));
  }
  for (size_t at = 0; at < first_row;)
    run_to(at = min<size_t>(at + reference->sequence().options().batch, first_row), 0);

  std::vector<uint64_t> products_before;
  for (const Candidate& candidate : candidates) products_before.push_back(eight_bit_products(candidate));
  std::vector<Sampler> samplers(executor.workers);
  JsonWriter start;
  start.begin_object().member("window", window.name()).member("offset", window.offset);
  start.member("tokens_sha256", to_hex(hash_row(text).bytes));
  start.member("lead", std::accumulate(texts.data(), &texts[window.prefix - first_text], std::string()));
  std::vector<JsonWriter> records(candidates.size(), start.key("rows").begin_array());
  for (size_t at = first_row; at < size; at += max_rows) {
    const size_t rows = min(max_rows, size - at);
    std::vector<JsonWriter> lines(rows * candidates.size());  // [row][candidate]
    run_to(at + rows, rows);
    const auto compare_row = [&](size_t row, uint32_t worker) {
      const size_t position = window.offset + at + row;
      const auto score = [&](size_t side) {
        return ScoredRow(*this, buffer(side, row, 1), position, samplers[worker]);
      };
      const ScoredRow reference_row = score(0);
      for (size_t i = 0; i < candidates.size(); ++i) {
        if (candidates[i].peer) candidates[i].peer(position, reference_row.row(), buffer(1 + 2 * i, row, 1));
        const auto lossless = candidates[i].lossless != nullptr ? std::optional(score(2 + 2 * i)) : std::nullopt;
        JsonWriter& line = lines[row * candidates.size() + i].begin_object();
        line.member("window", index).member("position", at + row).member("text", texts[at + row + 1 - first_text]);
        score(1 + 2 * i).compare_with(reference_row, lossless ? &*lossless : nullptr, line);
      }
    };
    statistics.add(rows, [&] { for_each_throwing(executor, rows, compare_row); });
    for (size_t i = 0; i < lines.size(); ++i) records[i % records.size()].raw(lines[i].end_object().text());
    for (auto& [side, file] : saved) write_npy_values(file, buffer(side, 0, rows));
  }
  for (auto& [side, file] : saved) file.commit();
  std::vector<std::string> finished;
  for (size_t i = 0; i < candidates.size(); ++i) {
    records[i].end_array().member("eight_bit_products", eight_bit_products(candidates[i]) - products_before[i]);
    finished.push_back(records[i].end_object().text());
  }
  return finished;
}

}  // namespace nf
