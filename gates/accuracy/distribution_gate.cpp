// gates/accuracy/distribution_gate.cpp: cuts the text into windows, and turns each into a record with one object for
// each row.
#include "gates/accuracy/distribution_gate.h"

#include <charconv>
#include <numeric>
#include <optional>

#include "gates/accuracy/npy.h"
#include "gates/accuracy/row_statistics.h"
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

// Of one row from each side. `lossless` may be empty.
struct Rows {
  Span<int32_t> reference;
  Span<int32_t> candidate;
  Span<int32_t> lossless;
};

// `position` is in the whole text. Values have enough digits that the report can be computed from them.
void describe_row(JsonWriter& json, const Lockstep& gate, const Distribution& reference, const Rows& rows,
                  size_t position, Sampler& sampler) {
  constexpr int kDigits = 10;
  const nf_model& model = *gate.reference->handle()->model;
  const Kernels& kernels = *gate.reference->sequence().options().kernels;
  const Token target = position + 1 < gate.tokens.size() ? gate.tokens[position + 1] : kNoToken;
  const auto add_side = [&](const char* name, const Distribution& row) {
    json.key(name).begin_object().key("nll");
    target == kNoToken ? json.null() : json.value(row.negative_log_likelihood(target).digits(kDigits));
    json.member("top1", row.top()).member("top1_text", token_label(model, row.top()));
    json.member("margin", row.margin().digits(kDigits));
    json.member("sample", sampler.pick(kernels, row.logits(), gate.tokens.first(position + 1), gate.sampling));
    if (gate.hash_rows) json.member("sha256", to_hex(hash_row(row.logits()).bytes));
    json.end_object();
  };

  const Distribution candidate(rows.candidate);
  const Divergence divergence = compare(reference, candidate);
  target == kNoToken ? json.key("target").null() : json.member("target", target);
  json.member("kl", divergence.kl.digits(kDigits));
  json.member("total_variation", divergence.total_variation.digits(kDigits));
  json.member("largest_difference", divergence.largest_difference.digits(kDigits));
  add_side("reference", reference);
  add_side("candidate", candidate);
  if (rows.lossless.empty()) return;
  const Distribution lossless(rows.lossless);
  add_side("lossless", lossless);
  json.member("file_kl", compare(reference, lossless).kl.digits(kDigits));
  json.member("mode_kl", compare(lossless, candidate).kl.digits(kDigits));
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

std::string Lockstep::measure(size_t index, const Window& window) {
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

  const size_t max_rows = rows_at_once(reference->sequence());
  const Session* const sessions[] = {reference, candidate, lossless};
  if (!memory) memory = allocate(std::size(sessions) * max_rows * width * sizeof(int32_t));
  const auto buffer = [&](size_t side, size_t row, size_t count) -> Span<int32_t> {
    return {reinterpret_cast<int32_t*>(memory.get()) + (side * max_rows + row) * width, count * width};
  };
  const auto run_to = [&](size_t end, size_t rows) {
    const size_t count = end - reference->sequence().size();
    forward.add(count, [&] {
      for (size_t side = 0; side < std::size(sessions); ++side) {
        if (sessions[side] == nullptr) continue;
        advance(sessions[side]->sequence(), {inputs.data(), end}, window.split, buffer(side, 0, rows));
      }
    });
    if (advanced) advanced(count);
  };
  const auto products = [this] { return candidate != nullptr ? candidate->sequence().eight_bit_products() : 0; };

  std::optional<OutputFile> saved[2];
  for (size_t side = 0; side < 2 && !logits_prefix.empty(); ++side) {
    const std::string path = logits_prefix + std::to_string(index) + (side == 0 ? "-reference.npy" : "-candidate.npy");
    write_npy_header(saved[side].emplace(path, IfExists::kFail), window.rows, width);
  }
  for (const Session* session : sessions) {
    if (session != nullptr) check(session->sequence().rewind(0));
  }
  for (size_t at = 0; at < first_row;)
    run_to(at = min<size_t>(at + reference->sequence().options().batch, first_row), 0);

  const uint64_t products_before = products();
  std::vector<Sampler> samplers(executor.workers);
  JsonWriter json;
  json.begin_object().member("window", window.name()).member("offset", window.offset);
  json.member("tokens_sha256", to_hex(hash_row(text).bytes));
  json.member("lead", std::accumulate(texts.data(), &texts[window.prefix - first_text], std::string()));
  json.key("rows").begin_array();
  for (size_t at = first_row; at < size; at += max_rows) {
    std::vector<JsonWriter> lines(min(max_rows, size - at));
    run_to(at + lines.size(), lines.size());
    const auto compare_row = [&](size_t i, uint32_t worker) {
      const Rows rows{buffer(0, i, 1), buffer(1, i, 1), buffer(2, i, lossless != nullptr ? 1 : 0)};
      const Distribution reference_row(rows.reference);
      if (peer != nullptr) peer->read(window.offset + at + i, reference_row, rows.candidate);
      lines[i].begin_object().member("window", index).member("position", at + i);
      lines[i].member("text", texts[at + i + 1 - first_text]);
      describe_row(lines[i], *this, reference_row, rows, window.offset + at + i, samplers[worker]);
    };
    statistics.add(lines.size(), [&] { for_each_throwing(executor, lines.size(), compare_row); });
    for (JsonWriter& line : lines) json.raw(line.end_object().text());
    for (size_t side = 0; side < 2 && saved[side]; ++side)
      write_npy_values(*saved[side], buffer(side, 0, lines.size()));
  }
  for (size_t side = 0; side < 2 && saved[side]; ++side) saved[side]->commit();
  return json.end_array().member("eight_bit_products", products() - products_before).end_object().text();
}

}  // namespace nf
