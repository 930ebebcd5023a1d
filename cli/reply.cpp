// cli/reply.cpp: prints a reply as it is generated.
#include "cli/reply.h"

#include "cli/terminal.h"

namespace nf::cli {

std::string draft_summary(DraftCounts drafts) {
  return ", " + std::to_string(drafts.drafted) + " drafted and " + std::to_string(drafts.accepted) + " accepted" +
         (drafts.model_passes != 0 ? ", with " + std::to_string(drafts.model_passes) + " passes of the draft model"
                                   : "");
}

void note_full_context(const Completion& completion, uint32_t capacity, const std::string& remedy) {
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
