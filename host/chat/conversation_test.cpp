// host/chat/conversation_test.cpp: chats and saved states through the C API, on one thread and on two.
#include "host/chat/conversation.h"

#include <thread>

#include "host/serve/request_engine.h"
#include "testing/chat.h"
#include "testing/session.h"

namespace nf {
namespace {

nf_code say(nf_context* context, std::string_view text, const char* format = nullptr, int32_t role = NF_ROLE_USER) {
  const nf_message message{role, text.data(), text.size()};
  return nf_prompt_chat(context, &message, 1, format, nullptr);
}

TEST_CASE("a chat's turns are closed once, whether the reply ended or was cut off") {
  const ModelOnDisk disk(seeded_chat_file());
  const LoadedModel model(disk.path());
  const Session session(model.handle(), context_options(NF_HYBRID));
  for (const std::string_view reply : {"b]", "b"}) {
    REQUIRE(say(session.handle(), "a") == NF_OK);
    for (const Token token : chat_tokens(reply)) call_api(nf_append, session.handle(), token, NF_GENERATED);
  }
  REQUIRE(say(session.handle(), "<|im_end|>") == NF_OK);
  const std::string turn = "[user\na]\n[assistant\nb]\n";
  const Tokens expected = chat_tokens(turn + turn + "[user\n<|im_end|>]\n[assistant\n");
  CHECK(std::ranges::equal(session.sequence().tokens(), expected));

  CHECK(say(session.handle(), std::string(100, 'x')) == NF_CONTEXT_FULL);
  CHECK(say(session.handle(), "a", "gemma") == NF_UNSUPPORTED);
  CHECK(say(session.handle(), "a", "chatty") == NF_BAD_ARGUMENT);
  CHECK(say(session.handle(), "a", nullptr, 256 + NF_ROLE_USER) == NF_BAD_ARGUMENT);
  CHECK(nf_prompt_chat(session.handle(), nullptr, 1, nullptr, nullptr) == NF_BAD_ARGUMENT);
  CHECK(std::ranges::equal(session.sequence().tokens(), expected));
}

TEST_CASE("after a reply, a last message of the assistant's goes on, and one that belongs further back is refused") {
  const ModelOnDisk disk(seeded_chat_file(
      std::string("{{ messages|selectattr('role', 'eq', 'system')|join(attribute='content') }}") + kChatMlTemplate));
  const LoadedModel model(disk.path());
  const Session session(model.handle(), context_options(NF_LOSSLESS));
  REQUIRE(say(session.handle(), "a") == NF_OK);
  CHECK(say(session.handle(), "s", nullptr, NF_ROLE_SYSTEM) == NF_BAD_ARGUMENT);
  const nf_message more[] = {{NF_ROLE_USER, "b", 1}, {NF_ROLE_ASSISTANT, "c", 1}};
  call_api(nf_prompt_chat, session.handle(), more, size_t{2}, nullptr);
  CHECK(std::ranges::equal(session.sequence().tokens(),
                           chat_tokens("[user\na]\n[assistant\n]\n[user\nb]\n[assistant\nc")));
}

TEST_CASE("each turn's prompt is the template's, and runs only from where it leaves the last turn's context") {
  const ModelOnDisk disk(seeded_chat_file(kDropsReasoning));
  const LoadedModel model(disk.path());
  const Chat chat(model.handle());
  RequestEngine engine(model.handle(), context_options(NF_LOSSLESS), 1);
  Conversation conversation(chat, Mode::kLossless, {});
  const auto reused_for = [&](const Messages& messages) {
    uint32_t reused = 0;
    const auto done = [&](const Completion& turn) { conversation.accept(messages, turn), reused = turn.reused; };
    engine.submit(conversation.request(messages, {.count = 1}), {done, [](const Error& error) { throw Error(error); }});
    engine.finish();
    return reused;
  };
  Messages first = conversation.with("a");
  first.list.push_back(Message::of(Role::kAssistant, "why</think>so"));
  CHECK(reused_for(first) == 0);
  const std::string start = "[user\na]\n[assistant\n";
  const Messages second = conversation.with("b");
  CHECK(conversation.request(second, {}).prompt ==
        chat_tokens(start + "so" + conversation.replies()[0] + "]\n[user\nb]\n[assistant\n"));
  CHECK(reused_for(second) == start.size());
  const size_t held = conversation.tokens().size();
  CHECK(reused_for(conversation.with("c")) >= held - 1);
}

TEST_CASE("a message that outgrows the first buffers keeps all its tokens") {
  const ModelOnDisk disk(seeded_chat_file());
  const LoadedModel model(disk.path());
  const std::string text(500000, 'a');
  const Messages messages{{Message::of(Role::kUser, text)}};
  CHECK((Chat(model.handle()).tokens(messages) == chat_tokens("[user\n" + text + "]\n[assistant\n")));
}

TEST_CASE("messages are read in their usual spellings, and anything else is named") {
  const auto read = [](const std::string& text) {
    std::string shown;
    for (const Message& message : Messages::read(JsonDocument(text, "m.json").root()).list)
      shown.append(std::to_string(static_cast<int>(message.role))).append(jinja::encode(message.content.value()));
    return shown;
  };
  CHECK(read("\xEF\xBB\xBF[\r\n{\"role\": \"System\", \"content\": \"a\\r\\n\"}]\r\n") == "0a\r\n");
  CHECK(read(R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}, {"text": "b"}]}]})") ==
        "1ab");
  CHECK_ERROR("must be a list", read("[]"));
  CHECK_ERROR("must be a list", read(R"({"role": "user", "content": "a"})"));
  CHECK_ERROR("\"role\" must be system", read(R"([{"role": "robot", "content": "a"}])"));
  CHECK_ERROR("\"content\"", read(R"([{"role": "user"}])"));
  CHECK_ERROR("\"type\" must be text", read(R"([{"role": "user", "content": [{"type": "image_url"}]}])"));
  CHECK_ERROR("\"name\"", read(R"([{"role": "assistant", "content": "", "tool_calls": [{}]}])"));
}

TEST_CASE("a message that fails leaves the reply's end token, the digest and the logits as they were") {
  const ModelOnDisk disk(seeded_chat_file());
  const LoadedModel model(disk.path());
  int polls_left = 0;
  nf_context_options options = context_options(NF_HYBRID);
  options.platform = {nullptr, nullptr, 0, [](void* left) { return --*static_cast<int*>(left) == 0 ? 1 : 0; },
                      &polls_left};
  const Session session(model.handle(), options);
  REQUIRE(say(session.handle(), "a") == NF_OK);
  for (const Token token : chat_tokens("b]")) call_api(nf_append, session.handle(), token, NF_GENERATED);
  const auto snapshot = [&] {
    const int32_t* row = nullptr;
    call_api(nf_logits, session.handle(), &row);
    return std::pair(session.save(), std::vector(row, row + model.handle().vocabulary()));
  };
  const auto before = snapshot();
  CHECK(say(session.handle(), std::string(200, 'x')) == NF_CONTEXT_FULL);
  CHECK((snapshot() == before));
  for (const int polls : {1, 10, 40}) {
    polls_left = polls;
    CHECK(say(session.handle(), "hello") == NF_CANCELLED);
    CHECK((snapshot() == before));
  }
}

TEST_CASE("a prompt that is given in parts has the text of the whole, with no space added between them") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  const auto text_after = [&](std::initializer_list<std::string_view> parts) {
    const Session session(model.handle(), context_options(NF_LOSSLESS));
    for (const std::string_view part : parts) call_api(nf_prompt, session.handle(), part.data(), part.size(), 0U);
    return detokenize(model.handle(), session.sequence().tokens(), NF_NO_BOS | NF_SPECIAL);
  };
  CHECK(text_after({"once upon", " a time"}) == "<s> once upon a time");
  CHECK(text_after({"", "once up", "on a time"}) == "<s> once upon a time");
  CHECK(detokenize(model.handle(), tokenize(model.handle(), "a", NF_NO_BOS), NF_CONTINUE) == " a");
  CHECK(detokenize(model.handle(), tokenize(model.handle(), "a", NF_CONTINUE), NF_CONTINUE) == "a");
}

TEST_CASE("nf_save states its size, and nf_restore refuses a model that differs in one bit") {
  FileBytes file = seeded_file({});
  const ModelOnDisk disk(file);
  file[file.size() - 40] ^= 1;
  const ModelOnDisk changed_disk(file);
  const LoadedModel model(disk.path());
  const LoadedModel changed(changed_disk.path());
  const Session session(model.handle(), context_options(NF_W8A8));
  call_api(nf_prompt, session.handle(), "once upon", size_t{9}, 0U);
  std::string state = session.save();

  size_t size = 0;
  CHECK(nf_save(session.handle(), state.data(), state.size() - 1, &size, nullptr) == NF_TOO_SMALL);
  CHECK(size == state.size());
  CHECK(nf_save(session.handle(), nullptr, size, &size, nullptr) == NF_BAD_ARGUMENT);
  CHECK(nf_restore(session.handle(), nullptr, size, 0, nullptr) == NF_BAD_ARGUMENT);
  CHECK(nf_restore(session.handle(), nullptr, 0, 0, nullptr) == NF_MALFORMED);
  CHECK(nf_restore(session.handle(), state.data(), size, 0, nullptr) == NF_OK);
  const Session other(changed.handle(), context_options(NF_W8A8));
  CHECK(nf_restore(other.handle(), state.data(), size, 0, nullptr) == NF_UNSUPPORTED);
}

// Two turns, with a save and a restore between them. The result is the last state, or empty after a failure.
std::string converse(const nf_model* model, const nf_context_options& options, uint32_t threads) {
  nf_context* context = nullptr;
  nf_generation reply{};
  reply.max_tokens = 12;
  reply.sampling = NF_SAMPLING(800000, 3);
  std::string state(1 << 17, '\0');
  size_t size = 0;
  bool failed = nf_context_create(model, &options, threads, &context, nullptr) != NF_OK;
  for (int turn = 0; turn < 2 && !failed; ++turn) {
    failed = say(context, "hello") != NF_OK || nf_generate(context, &reply, nullptr, nullptr) != NF_OK ||
             nf_save(context, state.data(), state.size(), &size, nullptr) != NF_OK ||
             nf_restore(context, state.data(), size, 0, nullptr) != NF_OK;
  }
  nf_context_free(context);
  return state.substr(0, failed ? 0 : size);
}

// Under -fsanitize=thread, this shows that contexts share nothing that changes.
TEST_CASE("two threads with a pool each hold the conversation that one thread does") {
  const ModelOnDisk disk(seeded_chat_file());
  nf_model* model = nullptr;
  call_api(nf_model_load, disk.path().c_str(), nullptr, 2U, &model);
  for (const int32_t mode : {NF_LOSSLESS, NF_W8A8, NF_HYBRID}) {
    nf_context_options portable = context_options(mode, 100, 5);
    portable.kernel = "portable";
    std::string other;
    std::thread thread([&] { other = converse(model, portable, 3); });
    const std::string state = converse(model, context_options(mode), 2);
    thread.join();
    CHECK_FALSE(state.empty());
    CHECK((state == other && state == converse(model, context_options(mode), 1)));
  }
  nf_model_free(model);
}

}  // namespace
}  // namespace nf
