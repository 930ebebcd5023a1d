// gates/accuracy/scoring.cpp: teacher forcing, and perplexity.
#include "gates/accuracy/scoring.h"

#include <algorithm>
#include <vector>

#include "fixedpoint/elementary.h"
#include "gates/accuracy/row_statistics.h"
#include "host/session.h"

namespace nf {
namespace {

Statistic sum_of_nll(const Executor& executor, Span<const int32_t> rows, Span<const Token> targets) {
  const size_t width = rows.size() / targets.size();
  std::vector<Statistic> each(targets.size());
  check(executor.for_each(static_cast<uint32_t>(each.size()), [&](uint32_t row, uint32_t /*worker*/) {
    each[row] = Distribution(rows.slice(row * width, width)).negative_log_likelihood(targets[row]);
  }));
  Statistic sum;
  for (const Statistic nll : each) sum += nll;
  return sum;
}

}  // namespace

void advance(Sequence& context, Span<const Token> tokens, size_t split, Span<int32_t> rows) {
  const size_t start = context.size();
  const size_t cut = std::clamp(split, start, tokens.size());
  const uint64_t generated = uint64_t{tokens.size() - cut} * context.model().config.vocabulary;
  const size_t early = rows.size() - static_cast<size_t>(min<uint64_t>(generated, rows.size()));
  if (start < cut) check(context.evaluate(tokens.slice(start, cut - start), Origin::kPrompt, rows.first(early)));
  if (cut < tokens.size()) check(context.evaluate(tokens.from(cut), Origin::kGenerated, rows.from(early)));
}

void check_tokens(Span<const Token> tokens, size_t vocabulary) {
  for (const Token token : tokens) {
    if (static_cast<size_t>(token) < vocabulary) continue;
    throw Error("the token id " + std::to_string(token) + " is outside the vocabulary of " +
                std::to_string(vocabulary));
  }
}

size_t count_chunks(size_t tokens, size_t chunk) {
  if (tokens >= chunk) return tokens / chunk;
  throw Error("the text has " + std::to_string(tokens) + " tokens, and one chunk needs " + std::to_string(chunk) +
              ": give more text, or a smaller -c");
}

std::string why_no_products(const Sequence& context) {
  if (context.options().mode == Mode::kLossless) return "the mode under test is lossless itself";
  if (context.model().quantised_matrices == 0) {
    return "the file has no quantised matrix; make one with `nofloat convert MODEL -o q8_0.gguf --type q8_0`";
  }
  return "no generated token was fed back";
}

void for_each_rows(Sequence& context, Span<const Token> tokens, const Scoring& scoring,
                   const std::function<void(size_t, Span<const int32_t>)>& visit) {
  const size_t width = context.model().config.vocabulary;
  const size_t max_rows = rows_at_once(context);
  const Memory memory = allocate(min(max_rows, tokens.size()) * width * sizeof(int32_t));
  check(context.rewind(0));
  for (size_t at = 0; at < tokens.size();) {
    const bool wanted = at >= scoring.first_row;
    const size_t end = min(wanted ? at + max_rows : scoring.first_row, tokens.size());
    const Span<int32_t> rows{reinterpret_cast<int32_t*>(memory.get()), wanted ? (end - at) * width : 0};
    advance(context, tokens.first(end), scoring.split, rows);
    if (wanted) visit(at, rows);
    at = end;
  }
}

Perplexity measure_perplexity(Sequence& context, Span<const Token> tokens, const PerplexityOptions& options) {
  const size_t size = options.chunk;
  const size_t width = context.model().config.vocabulary;
  if (size_t{options.split} + 2 > size) {
    throw Error("a split at " + std::to_string(options.split) + " leaves nothing to score in chunks of " +
                std::to_string(size));
  }
  Perplexity result;
  result.chunks = min<uint64_t>(count_chunks(tokens.size(), size), options.max_chunks);
  check_tokens(tokens, width);  // targets are looked up on other threads, where nothing may throw

  Statistic sum;
  for (size_t index = 0; index < result.chunks; ++index) {
    const Span<const Token> chunk = tokens.slice(index * size, size);
    std::vector<Token> inputs(chunk.begin(), chunk.end() - 1);
    if (options.bos != kNoToken) inputs[0] = options.bos;
    for_each_rows(context, inputs, {options.split, options.split}, [&](size_t position, Span<const int32_t> rows) {
      sum += sum_of_nll(context.options().executor, rows, chunk.slice(position + 1, rows.size() / width));
      result.rows += rows.size() / width;
    });
    if (options.progress) options.progress(index + 1, result.chunks);
  }
  result.mean_nll = sum / result.rows;
  if (Statistic::of({700, 0}) < result.mean_nll) {
    throw Error("the perplexity is too large to state: its logarithm is " +
                std::string(result.mean_nll.places(1).c_str()));
  }
  result.value = exp(static_cast<int64_t>((result.mean_nll.raw >> (Statistic::kBits - kLogBits)).low));
  return result;
}

}  // namespace nf
