// cli/reply.cpp: prints a reply as it is generated.
#include "cli/reply.h"

#include "cli/terminal.h"
#include "host/settings/input.h"

namespace nf::cli {
namespace {

// A line for each token, with tabs between its fields: it and then each of the likeliest, as id, text and logprob.
void print_logprobs(const nf_model& model, Span<const TokenLogprobs> logprobs) {
  for (const TokenLogprobs& entry : logprobs) {
    std::string line;
    const auto add = [&](Token token, int64_t logprob) {
      line.append(line.empty() ? "" : "\t").append(std::to_string(token)).append("\t");
      line.append(json_string(text_of(model, {&token, 1}))).append("\t");
      line.append(to_places(logprob, NF_LOGPROB_FRACTION_BITS, 6).c_str());
    };
    add(entry.token, entry.logprob);
    for (const nf_logprob& other : entry.top) add(other.token, other.logprob);
    print(line.append("\n"));
  }
}

}  // namespace

std::string draft_summary(DraftCounts drafts) {
  return ", " + std::to_string(drafts.drafted) + " drafted and " + std::to_string(drafts.accepted) + " accepted" +
         (drafts.model_passes != 0 ? ", with " + std::to_string(drafts.model_passes) + " passes of the draft model"
                                   : "");
}

void note_cut_reply(const Completion& completion, uint32_t capacity, const std::string& remedy) {
  if (completion.broke_constraint && completion.stop_reason == NF_STOP_LENGTH)
    note("note: the reply reached its limit before it met its constraint: -n sets the limit");
  if (completion.broke_constraint && completion.stop_reason == NF_STOP_STRING)
    note("note: a stop string ended the reply before it met its constraint");
  if (completion.stop_reason != NF_STOP_CONTEXT_FULL) return;
  const uint32_t size = completion.sequence().size();
  note("note: the reply stopped because the context of " + std::to_string(size) + " tokens is full" +
       (size < capacity ? ", and the system gave no memory for a larger one" : remedy));
}

bool reply(RequestEngine& engine, Request request, bool streamed, const std::function<void(const Completion&)>& done) {
  bool output_open = true;
  bool printed = false;
  const auto show = [&](std::string_view text) {
    printed = true;
    return output_open = print_model_text(text);
  };
  const bool ends_line = streamed && request.count != 0;
  RequestEngine::Callbacks callbacks;
  callbacks.done = [&](const Completion& completion) {
    if (ends_line) print("\n");
    if (streamed) {
      print_logprobs(engine.model(), completion.prompt_logprobs);
      print_logprobs(engine.model(), completion.logprobs);
    }
    done(completion);
  };
  callbacks.failed = [&](const Error& error) {
    if (printed) print("\n");
    throw Error(error);
  };
  if (streamed && engine.model().tokenizer_status.ok()) {
    callbacks.on_text = show;
  } else if (streamed) {
    callbacks.on_token = [&](Token token) {
      return show(std::string(printed ? "," : "").append(std::to_string(token)));
    };
  }
  engine.submit(std::move(request), std::move(callbacks));
  engine.finish();
  return output_open;
}

}  // namespace nf::cli
