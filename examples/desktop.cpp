// examples/desktop.cpp: a chat on every core, in which each line of standard input is a message.
#include <nofloat.h>

#include <iostream>
#include <string>

int main(int argc, char** argv) {
  nf_error error{NF_BAD_ARGUMENT, -1, 0, "usage: desktop MODEL.gguf"};
  nf_model* model = nullptr;
  nf_context* context = nullptr;
  nf_generation reply{};
  reply.max_tokens = 256;
  reply.sampling = NF_SAMPLING(800000, 0);  // a temperature of 0.8, and the seed
  reply.on_text = [](void*, const char* text, size_t size) {
    return int{!(std::cout << std::string(text, size)).flush()};
  };
  bool failed = argc != 2 || nf_model_load(argv[1], nullptr, 0, &model, &error) ||
                nf_context_create(model, nullptr, 0, &context, &error);
  for (std::string line; !failed && std::getline(std::cin, line); std::cout << '\n') {
    const nf_message message{NF_ROLE_USER, line.data(), line.size()};
    failed = nf_prompt_chat(context, &message, 1, nullptr, &error) || nf_generate(context, &reply, nullptr, &error);
  }
  if (failed) std::cerr << error.message << '\n';
  nf_context_free(context);
  nf_model_free(model);
  return failed ? 1 : 0;
}
