// runtime/random_walk_test.cpp: whatever a context has been through, it acts as a fresh one with the same tokens.
#include <random>

#include "testing/fragile_model.h"
#include "testing/grammar.h"
#include "testing/session.h"

namespace nf {
namespace {

constexpr uint32_t kCapacity = 48;
constexpr uint32_t kVocabulary = Recipe{}.vocabulary;
constexpr const char* kWalkGrammar = R"(root ::= "<" [^<>]{0,3} ">: a" [^<>]?)";

struct Entry {
  Token token;
  int32_t origin;
};

// What a generation gives its caller.
struct WalkOutcome {
  std::vector<Token> tokens;
  std::string text;
  std::vector<int64_t> logprobs;
  const nf_context* context = nullptr;
  nf_code code = NF_OK;
  int32_t reason = NF_GOING;

  nf_generation listen(nf_generation generation) {
    generation.user = this;
    generation.on_token = [](void* self, nf_token token) {
      static_cast<WalkOutcome*>(self)->tokens.push_back(token);
      return 0;
    };
    generation.on_text = [](void* self, const char* part, size_t size) {
      static_cast<WalkOutcome*>(self)->text.append(part, size);
      return 0;
    };
    return generation;
  }

  static int note_logprobs(void* user, nf_token token, const int32_t* row) {
    auto& self = *static_cast<WalkOutcome*>(user);
    nf_logprob chosen{token, 0};
    nf_logprob top[2];
    nf_code code = NF_CANCELLED;
    while (code == NF_CANCELLED) code = nf_logprobs(self.context, row, &chosen, 1, top, 2, nullptr);
    CHECK(code == NF_OK);
    self.logprobs.insert(self.logprobs.end(), {row[token], chosen.logprob, top[1].token, top[1].logprob});
    return 0;
  }
};

// How often the walk met each kind of event, as proof that it did.
using Tally = std::map<std::string, int>;

class Walk {
 public:
  Walk(const nf_model& model, int32_t mode, uint32_t seed, Tally& tally)
      : model_(model),
        mode_(mode),
        random_(seed),
        tally_(tally),
        subject_(model, subject_options()),
        neighbour_(model, context_options(mode, kCapacity, 1 + below(20))),
        constraint_(model.tokenizer, kWalkGrammar) {}

  void act() {
    constexpr void (Walk::*kActions[])() = {&Walk::evaluate, &Walk::evaluate, &Walk::append,   &Walk::rewind,
                                            &Walk::save,     &Walk::restore,  &Walk::generate, &Walk::generate};
    (this->*kActions[below(std::size(kActions))])();
    polls_left_ = 0;
    const Session expected = fresh();
    REQUIRE(std::ranges::equal(subject_.sequence().tokens(), expected.sequence().tokens()));
    REQUIRE((subject_.sequence().digest() == expected.sequence().digest()));
    if (below(3) == 0) REQUIRE(logits_of(subject_) == logits_of(expected));
  }

 private:
  uint32_t below(size_t limit) { return static_cast<uint32_t>(random_() % limit); }
  nf_context* context() const { return subject_.handle(); }
  void maybe_cancel() { polls_left_ = below(3) == 0 ? 1 + below(150) : 0; }

  nf_context_options subject_options() {
    nf_context_options options = context_options(mode_, kCapacity, 1 + below(20));
    options.platform.poll = [](void* left) {
      auto& polls = *static_cast<uint32_t*>(left);
      return polls != 0 && --polls == 0 ? 1 : 0;
    };
    options.platform.user = &polls_left_;
    return options;
  }

  Session fresh() const {
    Session session(model_, context_options(mode_, kCapacity));
    call_api(nf_limit_draft, session.handle(), 0U);
    for (const Entry& entry : sequence_) call_api(nf_append, session.handle(), entry.token, entry.origin);
    return session;
  }

  // Empty after a failure.
  static std::vector<int32_t> logits_of(const Session& session) {
    const int32_t* row = nullptr;
    if (nf_logits(session.handle(), &row, nullptr) != NF_OK) return {};
    return {row, row + kVocabulary};
  }

  // Whether a call took effect. It may fail only as it does in a fresh context, or by being cancelled.
  bool took_effect(nf_code code, nf_code in_fresh_context) {
    if (code != NF_CANCELLED) REQUIRE(code == in_fresh_context);
    ++tally_[code == NF_CANCELLED ? "cancelled" : code == NF_OUT_OF_RANGE ? "out of range" : "other"];
    return code == NF_OK;
  }

  void evaluate() {
    std::vector<Token> tokens = random_tokens(1 + below(8), kOrdinaryTokens, below(1000));
    if (below(6) == 0) tokens[below(tokens.size())] = kFailsInEmbedding + static_cast<Token>(below(3));
    const auto origin = static_cast<int32_t>(below(2));
    std::vector<int32_t> rows(size_t{below(tokens.size() + 1)} * kVocabulary);
    std::vector<int32_t> expected = rows;
    const auto run = [&](nf_context* in, std::vector<int32_t>& logits) {
      return nf_evaluate(in, tokens.data(), tokens.size(), origin, logits.data(), logits.size(), nullptr);
    };
    maybe_cancel();
    if (!took_effect(run(context(), rows), run(fresh().handle(), expected))) return;
    REQUIRE(rows == expected);
    for (const Token token : tokens) sequence_.push_back({token, origin});
  }

  void append() {
    const Entry entry{static_cast<Token>(below(kOrdinaryTokens)), static_cast<int32_t>(below(2))};
    const auto run = [&](nf_context* in) { return nf_append(in, entry.token, entry.origin, nullptr); };
    maybe_cancel();
    if (took_effect(run(context()), run(fresh().handle()))) sequence_.push_back(entry);
  }

  void rewind() {
    sequence_.resize(below(sequence_.size() + 1));
    call_api(nf_rewind, context(), static_cast<uint32_t>(sequence_.size()));
  }

  void save() {
    const auto run = [](nf_context* in, std::string& state) {
      size_t size = 0;
      call_api(nf_save, in, nullptr, size_t{0}, &size);
      state.resize(size);
      return nf_save(in, state.data(), size, &size, nullptr);
    };
    std::string state;
    std::string expected;
    maybe_cancel();
    if (!took_effect(run(context(), state), run(fresh().handle(), expected))) return;
    REQUIRE((state == expected));
    saved_ = {state, sequence_};
  }

  void restore() {
    std::string state = saved_.first;
    if (state.empty()) return;
    const bool damaged = below(4) == 0;
    if (damaged) state.back() ^= 1;
    const uint32_t most = below(2) * below(kCapacity);
    maybe_cancel();
    if (!took_effect(nf_restore(context(), state.data(), state.size(), most, nullptr), damaged ? NF_MALFORMED : NF_OK))
      return;
    sequence_ = saved_.second;
    if (most != 0 && most < sequence_.size()) sequence_.resize(most);
    ++tally_["restored"];
  }

  // One whole call in a fresh context is the oracle for calls or steps that are cancelled and taken up again.
  void generate() {
    if (sequence_.size() == kCapacity) return;
    // A new prompt token parts this reply's text from the last one's.
    sequence_.push_back({static_cast<Token>(below(kOrdinaryTokens)), NF_PROMPT});
    call_api(nf_append, context(), sequence_.back().token, NF_PROMPT);
    nf_generation generation{};
    generation.max_tokens = 1 + below(16);
    generation.sampling.temperature = below(4) == 0 ? 0 : 100 * NF_MILLION;
    generation.sampling.seed = random_();
    const nf_logit_bias bias[] = {{static_cast<Token>(below(kOrdinaryTokens)), 300 * NF_MILLION},
                                  {static_cast<Token>(below(kOrdinaryTokens)), NF_BAN}};
    if (below(2) == 0) {
      generation.sampling.logit_bias = bias;
      generation.sampling.logit_bias_count = below(3);
      generation.sampling.repeat_penalty = below(2) * 5 * NF_MILLION;
      generation.sampling.repeat_window = static_cast<int32_t>(below(9)) - 1;
      generation.sampling.presence_penalty = (static_cast<int32_t>(below(3)) - 1) * 200 * NF_MILLION;
      generation.sampling.frequency_penalty = static_cast<int32_t>(below(2)) * 100 * NF_MILLION;
    }
    if (below(3) == 0) generation.on_logits = WalkOutcome::note_logprobs;
    if (below(3) == 0) generation.sampling.constraint = &constraint_;
    const WalkOutcome unstopped = whole_call(generation);
    const std::string stop = stop_string_from(unstopped.text);
    const char* const stops[] = {stop.c_str()};
    generation.stop_strings = stops;
    generation.stop_string_count = stop.empty() ? 0 : 1;
    const Token stop_token = unstopped.tokens.empty() ? 0 : unstopped.tokens[below(unstopped.tokens.size())];
    generation.stop_tokens = &stop_token;
    generation.stop_token_count = below(5) == 0 ? 1 : 0;

    const WalkOutcome expected = whole_call(generation);
    const WalkOutcome outcome = interrupted_calls(generation);
    REQUIRE(outcome.tokens == expected.tokens);
    REQUIRE(outcome.text == expected.text);
    REQUIRE(outcome.logprobs == expected.logprobs);
    REQUIRE(outcome.code == expected.code);
    REQUIRE(outcome.reason == expected.reason);
    for (const Token token : outcome.tokens) sequence_.push_back({token, NF_GENERATED});
    if (generation.sampling.constraint != nullptr) ++tally_["constrained, reason " + std::to_string(outcome.reason)];
    if (!outcome.logprobs.empty())
      ++tally_[generation.sampling.constraint != nullptr ? "constrained logprobs" : "logprobs"];
    ++tally_["reason " + std::to_string(outcome.reason)];
  }

  // Empty, a part of the text, or a near miss.
  std::string stop_string_from(const std::string& text) {
    const std::string part = text.substr(below(text.size() + 1), 1 + below(6));
    if (part.empty() || (part[0] & 0xC0) == 0x80 || part.find('\0') != std::string::npos) return {};
    return below(3) == 0 ? part + "!" : part;
  }

  WalkOutcome whole_call(const nf_generation& generation) const {
    WalkOutcome outcome;
    const nf_generation heard = outcome.listen(generation);
    if (heard.sampling.constraint != nullptr) heard.sampling.constraint->reset();
    const Session session = fresh();
    outcome.context = session.handle();
    outcome.code = nf_generate(session.handle(), &heard, &outcome.reason, nullptr);
    return outcome;
  }

  WalkOutcome interrupted_calls(const nf_generation& generation) {
    WalkOutcome outcome;
    outcome.context = context();
    call_api(nf_limit_draft, context(), below(8));
    do {
      nf_generation rest = outcome.listen(generation);
      rest.max_tokens -= static_cast<uint32_t>(outcome.tokens.size());
      polls_left_ = below(4) == 0 ? 0 : 1 + below(300);
      outcome.code = below(2) == 0 ? nf_generate(context(), &rest, &outcome.reason, nullptr)
                                   : step_beside_neighbour(rest, outcome.reason);
      if (outcome.code == NF_CANCELLED) ++tally_["generation cancelled"];
    } while (outcome.code == NF_CANCELLED);
    return outcome;
  }

  // The neighbour may meet a range error of its own.
  nf_code step_beside_neighbour(const nf_generation& generation, int32_t& reason) {
    call_api(nf_rewind, neighbour_.handle(), 0U);
    for (const Token token : random_tokens(1 + below(12), kVocabulary, below(1000)))
      call_api(nf_append, neighbour_.handle(), token, NF_PROMPT);
    call_api(nf_start, neighbour_.handle(), nullptr);
    call_api(nf_start, context(), &generation);
    nf_context* const both[] = {neighbour_.handle(), context()};
    nf_code code = NF_OK;
    for (reason = NF_GOING; code == NF_OK && reason == NF_GOING; code = nf_outcome(context(), &reason, nullptr)) {
      if (nf_step(both, 2, nullptr) == NF_CANCELLED) ++tally_["step cancelled"];
    }
    return code;
  }

  const nf_model& model_;
  int32_t mode_;
  std::mt19937 random_;
  Tally& tally_;
  uint32_t polls_left_ = 0;  // until one cancels; 0 for never
  Session subject_;
  Session neighbour_;
  TestConstraint constraint_;    // which the subject shares with each fresh context
  std::vector<Entry> sequence_;  // what the subject should hold
  std::pair<std::string, std::vector<Entry>> saved_;
};

Tally walk_through(const FileBytes& file, uint32_t first_seed, uint32_t seeds, int actions) {
  const ModelOnDisk disk(file);
  const LoadedModel model(disk.path());
  Tally tally;
  for (uint32_t seed = first_seed; seed < first_seed + seeds; ++seed) {
    Walk walk(model.handle(), static_cast<int32_t>(seed % 3), seed, tally);
    for (int action = 0; action < actions; ++action) {
      INFO("seed ", seed, ", action ", action);
      walk.act();
    }
  }
  return tally;
}

TEST_CASE("recurrent layers keep their bits through a random walk with failures") {
  for (const char* architecture : {"lfm2", "qwen35"}) {
    INFO(std::string(architecture));
    Tally tally = walk_through(fragile_model(architecture), 1, 2, 60);
    for (const std::string event : {"cancelled", "out of range", "restored", "generation cancelled"})
      CHECK_MESSAGE(tally[event] != 0, event);
  }
}

TEST_CASE("every family acts as a fresh context through a short random walk") {
  uint32_t seed = 0;
  for (const Architecture& architecture : kArchitectures) {
    INFO(std::string(architecture.name));
    const uint32_t window = architecture.has(kSlidingWindow) ? 9 : 0;
    const Recipe recipe{.architecture = architecture.name, .width = 32, .hidden = 32, .heads = 2, .window = window};
    CHECK_FALSE(walk_through(seeded_file(recipe), ++seed, 1, 12).empty());
  }
}

TEST_CASE("a random walk over the C API gives a fresh context's logits, states, text and stop reasons") {
  Tally tally = walk_through(fragile_model(), 0, 12, 100);
  std::vector<std::string> events{
      "cancelled", "out of range",        "restored", "generation cancelled", "step cancelled",
      "logprobs",  "constrained logprobs"};
  for (const int32_t reason : {NF_GOING, NF_STOP_EOS, NF_STOP_LENGTH, NF_STOP_STRING, NF_STOP_CONTEXT_FULL})
    events.push_back("reason " + std::to_string(reason));
  for (const int32_t reason : {NF_STOP_EOS, NF_STOP_LENGTH})
    events.push_back("constrained, reason " + std::to_string(reason));
  for (const std::string& event : events) CHECK_MESSAGE(tally[event] != 0, event);
}

}  // namespace
}  // namespace nf
