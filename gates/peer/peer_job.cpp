// gates/peer/peer_job.cpp: `gate peer` on a file of logits, and the choice between that and a server.
#include <algorithm>

#include "gates/accuracy/distribution_job.h"
#include "gates/gates.h"
#include "gates/peer/peer_logits.h"
#include "gates/peer/server_job.h"
#include "host/settings/input.h"

namespace nf {
namespace {

constexpr Flag kLogits{"", "--logits", "FILE", "a .npy file of [tokens, vocabulary], or llama-perplexity's base file"};
constexpr Flag kPeerSplit{"", "--split", "N", "score a .npy file from position N (default 0)"};

// A base file brings its own text, which one that is given must start with.
std::vector<Token> base_file_tokens(const Settings& settings, const PeerLogits& peer, const nf_model& model) {
  if (settings.has(kPeerSplit)) throw Error("a base file fixes which rows are scored: leave out --split");
  std::optional<Input> input = optional_input(settings);
  if (!input) return peer.tokens();
  const std::vector<Token> given = as_corpus(std::move(*input), settings).tokens(model, peer.tokens().size());
  const auto theirs = std::mismatch(peer.tokens().begin(), peer.tokens().end(), given.begin(), given.end()).first;
  if (theirs == peer.tokens().end()) return peer.tokens();
  throw Error("the base file was made from another text: they differ at token " +
              std::to_string(theirs - peer.tokens().begin()));
}

GateResult run_on_logits(const Settings& settings, const GateOutput& output) {
  DistributionJob job(peer_gate(), settings, output);
  const PeerLogits peer(settings.required(kLogits));
  ConfiguredModel loaded(settings);
  const nf_model& model = loaded.model();
  if (peer.width() != model.vocabulary()) {
    throw Error("the peer's rows have " + std::to_string(peer.width()) + " logits, and the model's vocabulary has " +
                std::to_string(model.vocabulary()));
  }
  std::vector<Token> tokens;
  if (const uint32_t chunk = peer.chunk(); chunk != 0) {
    tokens = base_file_tokens(settings, peer, model);
    job.sides.bos = bos_of(model);
    job.windows = read_chunks(settings, tokens.size(), chunk, chunk / 2);
  } else {
    if (settings.has(kChunkCount)) throw Error("--chunks goes with a base file: a .npy file is one sequence");
    tokens = read_input(settings).prompt(model);
    if (peer.rows() != tokens.size()) {
      throw Error("the peer has " + std::to_string(peer.rows()) + " rows, and the input has " +
                  std::to_string(tokens.size()) + " tokens: give the ids that the peer ran on, with --ids");
    }
    const auto size = static_cast<uint32_t>(tokens.size());
    const uint32_t split = settings.integer(kPeerSplit, 0U, 0U, size - 1);
    job.windows = {{0, split + 1, size - split, size}};
  }
  const Session reference = job.open(loaded, model, Mode::kLossless);
  job.sides.reference = &reference;
  job.sides.candidates = {
      {.peer = std::bind_front(&PeerLogits::read, &peer), .logits_prefix = job.sides.logits_prefix}};
  job.sides.tokens = tokens;
  JsonWriter json;
  describe_model("model", loaded.files(), json.begin_object().member("title", "Another engine against lossless"));
  return job.run(job.finish(json.member("logits_sha256", to_hex(peer.hash().bytes))));
}

GateResult run_peer(const Settings& settings, const GateOutput& output) {
  const bool on_server = settings.has(kUrl) || settings.has(kResponses);
  if (on_server == settings.has(kLogits))
    throw Error("gate peer needs either --logits FILE, or --url URL or --responses FILE");
  for (const Flag& flag : on_server ? std::vector{kChunkCount, kPeerSplit, kShard} : server_flags().flags) {
    if (settings.has(flag)) throw Error(flag.name() + (on_server ? " goes with --logits" : " goes with --url"));
  }
  return on_server ? run_on_server(settings, output) : run_on_logits(settings, output);
}

}  // namespace

const Gate& peer_gate() {
  static const Gate kGate{
      .name = "gate peer",
      .groups = {model_flags(),
                 {"Input (a base file holds its own; a server takes any number)", input_flags(Flag::kRepeats).flags},
                 {"A file of logits", {kLogits, kChunkCount, kPeerSplit}},
                 server_flags(),
                 distribution_limit_flags(),
                 distribution_report_flags(),
                 {"Engine (none changes a result)", {kKernel, kThreads, kBatch}}},
      .run = run_peer,
      .merge = merge_distribution};
  return kGate;
}

}  // namespace nf
