// cli/commands/run_prompts.cpp: --prompts, which feeds lines to the engine and prints their results in order.
#include <deque>

#include "cli/commands.h"
#include "cli/commands/run.h"
#include "cli/reply.h"
#include "cli/terminal.h"
#include "host/serve/completion_json.h"
#include "host/serve/json_request.h"
#include "host/serve/prompt_reader.h"
#include "host/settings/input.h"
#include "host/text/saved_text.h"
#include "host/timing.h"

namespace nf::cli {
namespace {

constexpr size_t kMaxHeldPerSequence = 256;  // results that wait for an earlier one

class PromptBatch {
 public:
  PromptBatch(const Arguments& arguments, const ReadLine& read_line, const ConstraintSpec& constraint)
      : read_line_(read_line),
        parallel_(read_parallel(arguments)),
        prompts_(arguments.required(kPrompts)),
        loaded_(arguments),
        requests_(make_request_engine(loaded_, parallel_)) {
    check_constraint(loaded_.model(), constraint);
    add_draft_model(arguments, loaded_, requests_);
  }

  int run() {
    loaded_.note_caveats();
    // It waits for a line only with nothing else to do, so the writer of a pipe may wait for each result.
    for (bool more = true; more || !requests_.idle();) {
      const bool has_room = !requests_.full() && results_.size() < kMaxHeldPerSequence * parallel_;
      if (more && (requests_.idle() || (has_room && prompts_.ready()))) {
        PromptReader::Entry entry{};
        more = prompts_.next(entry);
        if (more && !entry.text.empty()) timing_.add(0, [&] { take(std::move(entry.text), entry.line); });
      } else {
        timing_.add(0, [this] { requests_.step(); });
      }
      if (!print_ready()) return failures_ == 0 ? kDone : kBadInput;
    }
    note(summary());
    return failures_ == 0 ? kDone : kBadInput;
  }

 private:
  struct Result {
    uint64_t line;
    std::string id{};
    std::string json{};  // empty until it is known
    std::string error{};

    JsonWriter begin() const {
      JsonWriter writer;
      writer.begin_object();
      if (!id.empty()) writer.key("id").raw(id);
      return writer;
    }
    void fail(const Error& failure) {
      error = failure.what();
      json = begin().member("line", line).member("error", error).end_object().text();
    }
  };

  void take(std::string text, uint64_t line) {
    Result& result = results_.emplace_back(Result{line});
    try {
      const std::string place = place_in(text, 0, prompts_.name(), result.line) + ": ";
      if (text.size() > PromptReader::kMaxBytes)
        throw Error(place + "a line may have " + std::to_string(PromptReader::kMaxBytes) + " bytes");
      if (is_wide_text(text)) throw Error(place + "this line is not UTF-8");
      const JsonDocument document(std::move(text), prompts_.name(), result.line);
      result.id = id_of(document.root());
      requests_.submit(read_line_(document.root(), loaded_), callbacks_for(result, document));
    } catch (const Error& error) {
      result.fail(error);
    }
  }

  RequestEngine::Callbacks callbacks_for(Result& result, const JsonDocument& document) {
    const auto done = [this, &result](const Completion& completion) {
      JsonWriter json = result.begin();
      describe(completion, json);
      result.json = json.end_object().text();
      drafts_ += completion.drafts();
      prompt_tokens_ += completion.prompt_size;
      timing_.tokens += completion.ids().size();
      scored_ += completion.scores.size();
      label_ = " (" + loaded_.label(completion.sequence().options()) + ")";
    };
    const auto failed = [&result, document](const Error& error) {
      try {
        blame_prompt(document.root(), error);
      } catch (const Error& placed) {
        result.fail(placed);
      }
    };
    return {done, failed};
  }

  // False once nobody reads.
  bool print_ready() {
    for (; !results_.empty() && !results_.front().json.empty(); results_.pop_front()) {
      const Result& result = results_.front();
      if (!print(result.json + "\n")) return false;
      ++printed_;
      if (result.error.empty()) continue;
      ++failures_;
      note("nofloat: " + result.error);
    }
    return true;
  }

  std::string summary() const {
    const std::string work = scored_ != 0 ? std::to_string(scored_) + " scored"
                                          : std::to_string(timing_.tokens) + " generated at " +
                                                timing_.tokens_per_second().places(1) + "/s" + draft_summary(drafts_);
    return count_text(printed_, "prompt") + (failures_ != 0 ? " (" + std::to_string(failures_) + " failed)" : "") +
           " in " + timing_.seconds().places(2) + " s: " + std::to_string(prompt_tokens_) + " prompt tokens, " + work +
           label_;
  }

  const ReadLine& read_line_;
  uint32_t parallel_;
  PromptReader prompts_;
  ConfiguredModel loaded_;
  std::deque<Result> results_;  // from the first that is not yet printed
  RequestEngine requests_;
  uint64_t printed_ = 0;
  uint64_t failures_ = 0;
  uint64_t prompt_tokens_ = 0;
  uint64_t scored_ = 0;  // continuations
  Timing timing_;        // of the prompts too, but not of waits for input
  DraftCounts drafts_;
  std::string label_;
};

}  // namespace

int run_prompts(const Arguments& arguments, const ReadLine& read_line, const ConstraintSpec& constraint) {
  for (const Flag& flag : {kPrompt, kFile, kIds, kMessages, kReceipt, kPromptCache}) {
    if (arguments.has(flag)) throw Error(flag.name() + " is for a single prompt, so it cannot go with --prompts");
  }
  return PromptBatch(arguments, read_line, constraint).run();
}

}  // namespace nf::cli
