// gates/bench/bench_test.cpp: the benchmark does the work that it counts.
#include "gates/bench/bench.h"

#include "host/timing.h"
#include "testing/session.h"
#include "testing/statistic.h"

namespace nf {
namespace {

TEST_CASE("each decoded token of each sequence costs one step, taken at the depth asked for") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  const Session one_step(model.handle(), context_options(NF_W8A8));
  check(one_step.sequence().evaluate(std::vector{1}, Origin::kPrompt));

  const BenchOptions options{.prompt = 0, .generated = 30, .depth = 1, .repetitions = 3};
  for (const size_t count : {1U, 3U}) {
    std::vector<Session> sessions;
    while (sessions.size() < count) sessions.emplace_back(model.handle(), context_options(NF_W8A8, options.capacity()));
    const BenchResult result = bench(sessions, options);
    CHECK(result.prefill.samples.empty());
    CHECK(result.decode.samples.size() == 3);
    for (const Session& session : sessions) {
      CHECK(session.sequence().size() == 1 + 1 + 30);
      CHECK(session.handle()->generator.drafted == 0);
      const uint64_t steps = 1 + 1 + 3 * 30;  // the depth, the warm-up and the timed runs
      CHECK(session.sequence().eight_bit_products() == steps * one_step.sequence().eight_bit_products());
    }
  }
}

TEST_CASE("speeds have the mean and the sample deviation") {
  Speeds speeds;
  for (const uint64_t tokens : {5U, 10U, 30U}) speeds.samples.push_back(Timing{tokens, 500000000}.tokens_per_second());
  CHECK(to_double(speeds.mean()) == doctest::Approx(30));
  CHECK(to_double(speeds.standard_deviation()) == doctest::Approx(std::sqrt(700.0)));
  speeds.samples.resize(1);
  CHECK(speeds.standard_deviation() == Statistic{});
}

}  // namespace
}  // namespace nf
