// fuzz/gates.cpp: what the gates read: another engine's logits in either kind of file, a server's responses, and
// receipts.
#include <bit>

#include "fuzz/targets.h"
#include "gates/peer/peer_logits.h"
#include "gates/peer/transcript.h"
#include "gates/receipt/replay.h"
#include "testing/chat.h"
#include "testing/session.h"

namespace nf::fuzz {
namespace {

std::string words(std::initializer_list<uint32_t> values) {
  std::string bytes;
  for (const uint32_t value : values) {
    for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(value >> shift);
  }
  return bytes;
}

// Two chunks of 4 tokens, with one scored row each, of a vocabulary of 3. The second row is clipped.
Inputs base_file_seeds() {
  const auto row = [](float range, float floor) {
    return words({std::bit_cast<uint32_t>(range / UINT16_MAX), std::bit_cast<uint32_t>(floor), 0xFFFF0000, 0x1234});
  };
  return {"_logits_" + words({4, 3, 2, 0, 1, 2, 1, 2, 2, 0, 1}) + row(3, -3.5F) + row(16, -16)};
}

Inputs npy_seeds() {
  const std::string values = words({0x3F80C000, 0xC0203C00, 1, 0x409F4000});
  std::string by_columns = npy_header(">u1", {2, 4, 2}) + values;
  by_columns.replace(by_columns.find("False"), 5, "True ");
  return {npy_header("<f2", {1, 2, 4}) + values, npy_header("<f4", {2, 2}) + values, npy_header("<f8", {1, 2}) + values,
          npy_header("<i4", {2, 2}) + values,    npy_header(">i8", {2}) + values,    by_columns};
}

void read_peer(const std::string& input) {
  const PeerLogits peer(put("logits", input));
  expect(peer.rows() <= input.size() && peer.width() <= input.size(), "the file holds what it states");
  std::vector<int32_t> ours(static_cast<size_t>(peer.width()));
  std::vector<int32_t> theirs(ours.size());
  for (uint64_t position = 0; position < (peer.chunk() == 0 ? peer.rows() : peer.tokens().size()); ++position) {
    const uint32_t chunk = peer.chunk();
    if (chunk != 0 && (position % chunk < chunk / 2 || position % chunk == chunk - 1)) continue;
    const Distribution oracle(ours);
    peer.read(position, oracle, theirs);
    const Divergence divergence = compare(oracle, Distribution(theirs));
    divergence.kl.digits(6);
    ours = theirs;  // so that both sides are the file's to choose
  }
}

// As `diff` reads any array, and as `gate peer` reads a matrix of logits.
void read_array(const std::string& input) {
  const FileBytes exact(input.begin(), input.end());
  const NpyArray array = read_npy(exact, "input");
  std::vector<int64_t> values(array.size());
  for (const int shift : {0, 24}) array.read(0, shift, 60, values);
  error_of([&] { read_peer(input); });
}

Inputs response_seeds() {
  const auto exchange = [](const char* request, const char* logprobs) {
    std::string line = R"({"under_load": true, "request": )";
    line.append(request).append(R"(, "response": {"choices": [{"logprobs": )").append(logprobs).append("}]}}\n");
    return line + line;
  };
  return {exchange(R"({"prompt": [1, 2]})", R"({"tokens": ["a", "bytes:\\xe2"], "token_logprobs": [-0.5, -1e-9], )"
                                            R"("top_logprobs": [{"a": -0.5, "token_id:7": -2}, {"b": -9999}]})"),
          exchange(R"({"messages": [{"role": "user", "content": "a"}]})",
                   R"({"content": [{"token": "a", "id": 97, "bytes": [97], "logprob": -0.25, )"
                   R"("top_logprobs": [{"token": "", "id": 257, "logprob": -3}]}]})")};
}

void read_responses(const std::string& input) {
  static const std::string kPath = put("chat.gguf", view(Bytes(seeded_chat_file())));
  static const LoadedModel kModel(kPath);
  const ChatOptions chat;
  const Transcript transcript(kModel.handle(), chat, read_exchanges(put("responses", input)));
  std::vector<int32_t> ours(kModel.handle().vocabulary());
  std::vector<int32_t> theirs(ours.size());
  for (const Window& window : transcript.windows) {
    for (uint32_t row = 0; row < window.rows; ++row) {
      const Distribution reference(ours);
      transcript.fill(window.offset + window.prefix - 1 + row, reference, theirs);
      compare(reference, Distribution(theirs)).kl.digits(6);
      ours = theirs;
    }
  }
}

// The model that receipts are made with, and replayed on.
struct Replayer {
  static constexpr uint32_t kCapacity = 12;

  ModelOnDisk file{Recipe{.layers = 1, .width = 32, .hidden = 32, .heads = 2, .kv_heads = 1}};
  LoadedModel model{file.path()};

  static Session session(Mode mode) {
    static const Replayer replayer;
    return {replayer.model.handle(), context_options(static_cast<int32_t>(mode), kCapacity, 4)};
  }
};

Inputs receipt_seeds() {
  Inputs inputs;
  for (const Mode mode : kAllModes) {
    const Session session = Replayer::session(mode);
    check(session.sequence().evaluate(random_tokens(2), Origin::kPrompt));
    nf_generation generation{};
    generation.max_tokens = 2;
    if (mode != Mode::kLossless)
      generation.sampling = {1, 1300001, 50, 950000, 50000, 800000, UINT64_MAX, 0, 0, 0, nullptr, 0, nullptr};
    call_api(nf_generate, session.handle(), &generation, static_cast<int32_t*>(nullptr));
    Receipt receipt = Receipt::of(*session.handle(), 2, generation.sampling, {});
    inputs.push_back(receipt.json());
    if (mode != Mode::kHybrid) continue;
    receipt.logit_bias = {{7, -1500000}, {9, NF_BAN}};
    receipt.sampling.presence_penalty = -NF_MILLION;
    receipt.constraint = {.choices = {"yes", "no"}, .start_after = "\n", .start_gap = 2};
    receipt.stop_tokens = {5};
    inputs.push_back(receipt.json());
  }
  return inputs;
}

void replay_receipt(const std::string& input) {
  const Receipt receipt = Receipt::read(JsonDocument(input, "receipt").root());
  const std::string written = receipt.json();
  expect(Receipt::read(JsonDocument(written, "copy").root()).json() == written, "a written receipt reads back");
  if (receipt.tokens.size() <= Replayer::kCapacity) replay(receipt, *Replayer::session(receipt.mode).handle());
}

}  // namespace

const Target kBaseFile{"base-file", base_file_seeds, read_peer};
const Target kNpy{"npy", npy_seeds, read_array};
const Target kServerResponses{"responses", response_seeds, read_responses};
const Target kReceipt{"receipt", receipt_seeds, replay_receipt};

}  // namespace nf::fuzz
