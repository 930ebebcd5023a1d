// gates/receipt/receipt_test.cpp: receipts that must verify, and the forgeries and faults that must not.
#include <tuple>

#include "gates/receipt/replay.h"
#include "testing/session.h"
#include "testing/tokenizer.h"

namespace nf {
namespace {

constexpr uint32_t kPromptTokens = 9;
constexpr nf_sampling kEveryFilter{1, 1300001, 50, 950000, 1, 999999999, UINT64_MAX, 0, 0, 0, nullptr, 0, nullptr};

class Machine {
 public:
  explicit Machine(int32_t mode = NF_LOSSLESS, const FileBytes& file = seeded_file({}))
      : file_(file), model_(file_.path()), session_(model_.handle(), context_options(mode, 128, 7)) {}

  const nf_model& model() const { return model_.handle(); }
  Sequence& sequence() const { return session_.sequence(); }
  // Goes on from the tokens that the context holds.
  Receipt generate(const nf_sampling& sampling = {}, uint32_t count = 30) const {
    if (sequence().size() == 0) check(sequence().evaluate(random_tokens(kPromptTokens), Origin::kPrompt));
    nf_generation generation{};
    generation.max_tokens = count;
    generation.sampling = sampling;
    call_api(nf_generate, session_.handle(), &generation, static_cast<int32_t*>(nullptr));
    return receipt(sampling);
  }
  Receipt receipt(const nf_sampling& sampling = {}) const {
    return Receipt::of(*session_.handle(), kPromptTokens, sampling, {});
  }
  Replay verify(const Receipt& receipt) const {
    return replay(Receipt::read(JsonDocument(receipt.json(), "receipt").root()), *session_.handle());
  }

 private:
  ModelOnDisk file_;
  LoadedModel model_;
  Session session_;
};

void check_fails(const Replay& result, std::optional<size_t> position, const char* reason) {
  REQUIRE(result.verdict.outcome == Verdict::kFail);
  CHECK(result.first_difference == position);
  CHECK_MESSAGE(result.verdict.reasons[0].find(reason) != std::string::npos, result.verdict.reasons[0]);
}

TEST_CASE("a receipt verifies in every mode, greedy or sampled, and keeps each digit of its sampler") {
  for (const int32_t mode : {NF_LOSSLESS, NF_W8A8, NF_HYBRID}) {
    for (const nf_sampling& sampling : {nf_sampling{}, nf_sampling NF_SAMPLING(800000, 7), kEveryFilter}) {
      const Machine machine(mode);
      CHECK(machine.verify(machine.generate(sampling)).verdict.outcome == Verdict::kPass);
    }
  }
  const JsonDocument written(Machine().generate(kEveryFilter).json(), "receipt");
  const nf_sampling read = Receipt::read(written.root()).sampling;
  const auto numbers = [](const nf_sampling& all) {
    return std::tie(all.ignore_eos, all.repeat_penalty, all.top_k, all.top_p, all.min_p, all.temperature, all.seed,
                    all.repeat_window, all.presence_penalty, all.frequency_penalty);
  };
  CHECK((numbers(read) == numbers(kEveryFilter)));
  CHECK(written.root()["sampler"]["top_p"].number() == "0.95");
}

TEST_CASE("a receipt keeps a constraint's lazy start, and verifies only with it") {
  const Machine machine;
  const ConstraintSpec lazy{
      .grammar = "root ::= [0-9]{40}", .start_after = "<never>", .start_gap = 2, .start_optional = true};
  const OwnedConstraint constraint(machine.model(), lazy);
  nf_sampling sampling = NF_SAMPLING(30 * NF_MILLION, 7);
  sampling.constraint = constraint.get();
  Receipt receipt = machine.generate(sampling);
  receipt.constraint = lazy;
  CHECK(machine.verify(receipt).verdict.outcome == Verdict::kPass);
  receipt.constraint.opening = "<nor this>";
  CHECK((Receipt::read(JsonDocument(receipt.json(), "receipt").root()).constraint == receipt.constraint));
  CHECK(machine.verify(receipt).verdict.outcome == Verdict::kFail);
}

TEST_CASE("verify ignores the end token where the run did") {
  const Token eos = Machine().generate().tokens[kPromptTokens];
  const Machine machine(NF_LOSSLESS, with_eos(seeded_file({}), eos));
  nf_sampling sampling{};
  sampling.ignore_eos = 1;
  Receipt receipt = machine.generate(sampling);
  CHECK(machine.verify(receipt).verdict.outcome == Verdict::kPass);
  CHECK(receipt.banned == Tokens{2, eos});
  receipt.sampling.ignore_eos = 0;
  CHECK_ERROR("should be empty without ignore_eos", machine.verify(receipt));
  receipt.banned = Tokens{};
  check_fails(machine.verify(receipt), kPromptTokens, "the sampler picks");
}

TEST_CASE("verify goes by the recorded bans, and they may hold only end tokens") {
  const Token eos = Machine().generate().tokens[kPromptTokens];
  const Machine machine(NF_LOSSLESS, with_eos(seeded_file({}), eos));
  nf_sampling sampling{};
  sampling.ignore_eos = 1;
  Receipt receipt = machine.generate(sampling);
  check_fails(Machine().verify(receipt), {}, "which is no end token");
  receipt.banned = Tokens{2};
  check_fails(machine.verify(receipt), kPromptTokens, "the sampler picks");
  receipt.banned = Tokens{2, eos, INT32_MAX};
  check_fails(machine.verify(receipt), {}, "bans id 2147483647");
  receipt.banned = Tokens{eos, 2};
  CHECK_ERROR("rising order", machine.verify(receipt));
}

TEST_CASE("verify names a token that the sampler did not pick, even with honest digests") {
  const Machine machine;
  const Token picked = machine.generate(kEveryFilter).tokens.at(kPromptTokens + 12);
  check(machine.sequence().rewind(kPromptTokens + 12));
  check(machine.sequence().append(picked ^ 1, Origin::kGenerated));
  check_fails(machine.verify(machine.generate(kEveryFilter)), kPromptTokens + 12, "(ids[12]) differs: the receipt has");
}

TEST_CASE("verify catches arithmetic that is off by one unit, which changes no token") {
  Kernels defective = kPortableKernels;
  defective.add = [](int64_t* x, const int64_t* addend, size_t n) {
    kPortableKernels.add(x, addend, n);
    ++x[0];
  };
  const Machine machine;
  const Receipt honest = machine.generate();
  TestContext faulty(machine.sequence().model(), {.kernels = &defective});
  check(faulty.evaluate(honest.prompt(), Origin::kPrompt));
  check(faulty.evaluate(honest.generated(), Origin::kGenerated));
  Receipt receipt = honest;
  for (uint32_t i = 0; i < receipt.digests.size(); ++i) receipt.digests[i] = faulty.digest(kPromptTokens + i);
  check_fails(machine.verify(receipt), kPromptTokens, "the digest");
}

TEST_CASE("verify names the first of several edits, and does not pass an empty receipt") {
  const Machine machine;
  Receipt receipt = machine.generate(NF_SAMPLING(900000, 3));
  receipt.digests.back().bytes[31] ^= 1;
  check_fails(machine.verify(receipt), receipt.tokens.size() - 1, "the digest");
  receipt.tokens[kPromptTokens + 5] = 320;
  check_fails(machine.verify(receipt), kPromptTokens + 5, "no token 320");
  receipt.tokens[2] ^= 1;
  check_fails(machine.verify(receipt), {}, "the prompt or the mode");
  receipt.tokens[0] = 320;
  check_fails(machine.verify(receipt), 0, "in the prompt");
  check(machine.sequence().rewind(kPromptTokens));
  CHECK(machine.verify(machine.receipt()).verdict.outcome == Verdict::kSkip);
}

}  // namespace
}  // namespace nf
