// runtime/generate/follower_test.cpp: generation under a constraint, however it is cut, shared or drafted.
#include "host/constraint.h"
#include "testing/grammar.h"
#include "testing/session.h"

namespace nf {
namespace {

constexpr const char* kRecord = R"(root ::= "{name: " [a-z]{3} ", number: " [0-9]{2} "}")";

nf_generation under(nf_constraint& constraint, uint32_t max_tokens = 0, uint64_t seed = 1) {
  nf_generation generation{};
  generation.max_tokens = max_tokens;
  generation.sampling.temperature = 100 * NF_MILLION;
  generation.sampling.seed = seed;
  generation.sampling.constraint = &constraint;
  return generation;
}

struct Writer {
  explicit Writer(const LoadedModel& model) : session(model.handle(), context_options(NF_W8A8)) {
    call_api(nf_append, handle(), 1, NF_PROMPT);
  }

  nf_context* handle() const { return session.handle(); }
  Span<const Token> reply() const { return session.sequence().tokens().from(1); }
  std::string text() const { return detokenize(*handle()->model, reply(), NF_NO_BOS); }
  int32_t write(const nf_generation& generation) const {
    int32_t reason = NF_GOING;
    call_api(nf_generate, handle(), &generation, &reason);
    return reason;
  }

  Session session;
};

struct Desk {
  explicit Desk(const char* grammar = kRecord) : constraint(model.handle().tokenizer, grammar) {}

  std::string whole(uint64_t seed = 1) {
    const Writer writer(model);
    call_api(nf_limit_draft, writer.handle(), 0U);
    constraint.reset();
    CHECK(writer.write(under(constraint, 0, seed)) == NF_STOP_EOS);
    return writer.text();
  }

  ModelOnDisk disk;
  LoadedModel model{disk.path()};
  TestConstraint constraint;
};

TEST_CASE("a constrained reply is valid, ends with no end token, and is the tokens of nf_sample") {
  Desk desk;
  const Writer writer(desk.model);
  const Writer by_hand(desk.model);
  const nf_generation generation = under(desk.constraint);
  CHECK(writer.write(generation) == NF_STOP_EOS);
  CHECK_FALSE(desk.model.handle().ends_generation(writer.reply().back()));
  const std::string text = writer.text();
  for (Token token = kNoToken; !desk.model.handle().ends_generation(token) && by_hand.reply().size() < 99;) {
    call_api(nf_sample, by_hand.handle(), &generation.sampling, &token);
    call_api(nf_append, by_hand.handle(), token, NF_GENERATED);
  }
  CHECK(std::ranges::equal(by_hand.reply().first(by_hand.reply().size() - 1), writer.reply()));

  CHECK(writer.write(generation) == NF_STOP_EOS);  // a second reply
  CHECK(desk.constraint.accepts(text));
  CHECK(desk.constraint.accepts(writer.text().substr(text.size())));
}

TEST_CASE("a cut reply reports its length, and goes on under its constraint, after a rewind too") {
  Desk desk;
  const std::string whole = desk.whole();
  const Writer writer(desk.model);
  size_t calls = 1;
  while (writer.write(under(desk.constraint, 1)) == NF_STOP_LENGTH) ++calls;
  CHECK(writer.text() == whole);
  CHECK(calls == writer.reply().size());
  call_api(nf_rewind, writer.handle(), 3U);
  CHECK(writer.write(under(desk.constraint)) == NF_STOP_EOS);
  CHECK(writer.text() == whole);
}

TEST_CASE("a prompt token or a reset begins a new reply, and tokens that the caller advanced it by go on") {
  Desk desk;
  for (const bool reset : {false, true}) {
    desk.constraint.reset();
    const Writer writer(desk.model);
    CHECK(writer.write(under(desk.constraint, 3)) == NF_STOP_LENGTH);
    reset ? desk.constraint.reset() : call_api(nf_append, writer.handle(), 1, NF_PROMPT);
    const size_t before = writer.text().size();
    CHECK(writer.write(under(desk.constraint)) == NF_STOP_EOS);
    CHECK(desk.constraint.accepts(writer.text().substr(before)));
  }
  const Writer writer(desk.model);
  desk.constraint.reset();
  for (const char byte : std::string("{name: z")) {
    Token token = 0;
    while (detokenize(desk.model.handle(), {&token, 1}, NF_NO_BOS) != std::string(1, byte)) ++token;
    check(desk.constraint.advance(token));
    call_api(nf_append, writer.handle(), token, NF_PROMPT);
  }
  CHECK(writer.write(under(desk.constraint)) == NF_STOP_EOS);
  CHECK(desk.constraint.accepts(writer.text()));
  CHECK_ERROR("ahead of the sequence", Writer(desk.model).write(under(desk.constraint)));
}

TEST_CASE("sequences that share steps, a constraint and a draft model's help get the replies that they get alone") {
  Desk desk;
  const Writer writers[] = {Writer(desk.model), Writer(desk.model)};
  const Writer drafter(desk.model);
  nf_context* const contexts[] = {writers[0].handle(), writers[1].handle()};
  call_api(nf_set_drafter, contexts[1], drafter.handle());
  for (uint64_t i = 0; i < 2; ++i) {
    const nf_generation generation = under(desk.constraint, 0, i);
    call_api(nf_start, contexts[i], &generation);
  }
  while (contexts[0]->generator.going() || contexts[1]->generator.going()) call_api(nf_step, contexts, size_t{2});
  for (uint64_t i = 0; i < 2; ++i) CHECK(writers[i].text() == desk.whole(i));
}

TEST_CASE("forced text is drafted, and saves passes") {
  const Desk desk;
  const OwnedConstraint indexed(desk.model.handle(), ConstraintSpec{.grammar = R"(root ::= "{0123456789}")"});
  const Writer writer(desk.model);
  CHECK(writer.write(under(*indexed.get())) == NF_STOP_EOS);
  CHECK(writer.text() == "{0123456789}");
  CHECK((writer.handle()->generator.accepted > 5) == writer.session.sequence().options().kernels->faster_in_batch());
}

TEST_CASE("only a valid reply reports its end, whatever else stops it") {
  Desk desk(R"(root ::= "<>" "!"*)");
  const Writer writer(desk.model);
  nf_generation generation = under(desk.constraint);
  const Token stop = 300;
  const nf_logit_bias bias{stop, INT32_MAX};
  generation.stop_tokens = &stop;
  generation.stop_token_count = generation.sampling.logit_bias_count = 1;
  generation.sampling.logit_bias = &bias;
  generation.sampling.temperature = 0;
  CHECK(writer.write(generation) == NF_STOP_EOS);
  CHECK(writer.reply().size() == 3);
  CHECK(writer.reply().back() == stop);

  TestConstraint fixed(desk.model.handle().tokenizer, R"(root ::= "<")");
  generation = under(fixed);
  generation.on_token = [](void* /*user*/, nf_token /*token*/) { return 1; };
  CHECK(writer.write(generation) == NF_STOP_EOS);
  const char* const stop_string = "<";
  generation.stop_strings = &stop_string;
  generation.stop_string_count = 1;
  CHECK(writer.write(generation) == NF_STOP_STRING);
}

TEST_CASE("an empty grammar gives an empty reply, and another model's constraint is refused") {
  Desk desk(R"(root ::= "")");
  CHECK(desk.whole().empty());
  const LoadedModel other(desk.disk.path());
  CHECK_ERROR("another model's", Writer(other).write(under(desk.constraint)));
}

}  // namespace
}  // namespace nf
