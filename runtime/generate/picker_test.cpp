// runtime/generate/picker_test.cpp: what the model and the sequence add to a pick, through the C API.
#include "testing/session.h"

namespace nf {
namespace {

const std::vector<Token> kPickPrompt{1, 270, 280, 290};

// The file with a list of two values of this type, and an entry that keeps the tensors aligned.
FileBytes with_suppressed(FileBytes file, Token first, Token second, gguf::ValueType type = gguf::ValueType::kI32) {
  FileBytes entries;
  const auto add = [&entries]<class T>(T value) {
    entries.resize(entries.size() + sizeof value);
    store_le(&entries[entries.size() - sizeof value], value);
  };
  const auto add_key = [&](std::string_view key, gguf::ValueType of) {
    add(uint64_t{key.size()});
    entries.insert(entries.end(), key.begin(), key.end());
    add(static_cast<uint32_t>(of));
  };
  add_key("tokenizer.ggml.suppress_tokens", gguf::ValueType::kArray);
  add(static_cast<uint32_t>(type)), add(uint64_t{2}), add(first), add(second);
  add_key("general.padding_to", gguf::ValueType::kU32);
  add(uint32_t{0});
  file.insert(file.begin() + 24, entries.begin(), entries.end());
  file[16] += 2;
  return file;
}

struct Prompted {
  explicit Prompted(const FileBytes& file = seeded_file({}))
      : disk(file), model(disk.path()), session(model.handle(), context_options(NF_LOSSLESS)) {
    for (const Token token : kPickPrompt) call_api(nf_append, session.handle(), token, NF_PROMPT);
  }

  Token sample(const nf_sampling& sampling = {}) const {
    Token token = kNoToken;
    call_api(nf_sample, session.handle(), &sampling, &token);
    return token;
  }

  ModelOnDisk disk;
  LoadedModel model;
  Session session;
};

nf_sampling biased(const std::vector<nf_logit_bias>& bias) {
  nf_sampling sampling{};
  sampling.logit_bias = bias.data();
  sampling.logit_bias_count = bias.size();
  return sampling;
}

TEST_CASE("a file's suppressed tokens are never picked, with or without a tokenizer or a bias") {
  const Prompted plain;
  const Token best = plain.sample();
  const Token second = plain.sample(biased({{best, NF_BAN}}));
  CHECK(second != best);
  const FileBytes file = with_suppressed(seeded_file({}), -5, best);
  CHECK(Prompted(file).sample() == second);
  CHECK(Prompted(file).sample(biased({{best, INT32_MAX}})) == second);
  CHECK(Prompted(with_unknown_tokenizer(file)).sample() == second);
  CHECK_ERROR("suppress_tokens should list", Prompted(with_suppressed(seeded_file({}), 1, 2, gguf::ValueType::kF32)));
}

TEST_CASE("presence and frequency penalties count the reply, and not the prompt or an earlier reply") {
  const Prompted prompted;
  const std::vector<nf_logit_bias> bias{{280, 1000 * NF_MILLION}};
  nf_sampling sampling = biased(bias);
  sampling.frequency_penalty = 400 * NF_MILLION;
  for (int turn = 0; turn < 2; ++turn) {
    for (int count = 0; count < 3; ++count) {
      CHECK(prompted.sample(sampling) == 280);
      call_api(nf_append, prompted.session.handle(), 280, NF_GENERATED);
    }
    CHECK(prompted.sample(sampling) != 280);
    std::swap(sampling.frequency_penalty, sampling.presence_penalty);
    CHECK(prompted.sample(sampling) == 280);
    std::swap(sampling.frequency_penalty, sampling.presence_penalty);
    call_api(nf_append, prompted.session.handle(), 280, NF_PROMPT);
  }
}

TEST_CASE("bad sampler options, and bans that leave nothing, are errors that say why") {
  const Prompted prompted;
  CHECK_ERROR("the biased id 320 is outside the vocabulary of 320", prompted.sample(biased({{320, 1}})));
  CHECK_ERROR("the biased id -1 is outside", prompted.sample(biased({{-1, 1}})));
  CHECK_ERROR("4097 entries", prompted.sample(biased(std::vector<nf_logit_bias>(NF_MAX_LOGIT_BIAS + 1))));
  std::vector<nf_logit_bias> bans;
  for (Token token = 319; token > 0; --token) bans.push_back({token, NF_BAN});
  CHECK(prompted.sample(biased(bans)) == 0);
  bans.push_back({0, NF_BAN});
  CHECK_ERROR("no token to pick at position 4", prompted.sample(biased(bans)));
  nf_sampling sampling{};
  sampling.logit_bias_count = 1;
  CHECK_ERROR("`logit_bias` is NULL", prompted.sample(sampling));
  sampling = {};
  sampling.repeat_window = -2;
  CHECK_ERROR("repeat_window", prompted.sample(sampling));
}

TEST_CASE("each generated token's log-probabilities are those of the model's own row, whatever the sampler does") {
  const Prompted prompted(seeded_file({.vocabulary = 5003}));
  nf_context* const context = prompted.session.handle();
  struct Heard {
    const nf_context* context;
    std::vector<int64_t> values{};

    int operator()(Token token, const int32_t* row) {
      nf_logprob chosen{token, 1};
      nf_logprob top[2];
      const nf_code code = nf_logprobs(context, row, &chosen, 1, top, 2, nullptr);
      values.insert(values.end(), {chosen.logprob, top[0].token, top[0].logprob, top[1].token, top[1].logprob});
      return code;
    }
  } heard{context}, expected{context};
  nf_generation generation{};
  generation.max_tokens = 12;
  generation.sampling.presence_penalty = NF_MILLION / 10;
  generation.user = &heard;
  generation.on_logits = [](void* user, nf_token token, const int32_t* row) {
    return (*static_cast<Heard*>(user))(token, row);
  };
  call_api(nf_generate, context, &generation, nullptr);

  const Span<const Token> reply = prompted.session.sequence().tokens().from(kPickPrompt.size());
  const std::vector<Token> tokens(reply.begin(), reply.end());
  call_api(nf_rewind, context, static_cast<uint32_t>(kPickPrompt.size()));
  const int32_t* row = nullptr;
  for (const Token token : tokens) {
    call_api(nf_logits, context, &row);
    CHECK(expected(token, row) == NF_OK);
    call_api(nf_append, context, token, NF_GENERATED);
  }
  CHECK(heard.values.size() == 60);
  CHECK(heard.values == expected.values);

  nf_logprob outside{5003, 0};
  CHECK_ERROR("chosen id 5003", call_api(nf_logprobs, context, row, &outside, size_t{1}, nullptr, size_t{0}));
  CHECK_ERROR("5004 likeliest", call_api(nf_logprobs, context, row, nullptr, size_t{0}, &outside, size_t{5004}));
}

}  // namespace
}  // namespace nf
