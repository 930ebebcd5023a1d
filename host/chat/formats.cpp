// host/chat/formats.cpp: each format's turns, with no default system text, tools or reasoning.
#include "host/chat/formats.h"

namespace nf {
namespace {

constexpr std::string_view kChatMl = R"(
{{- bos_token if add_bos_token }}
{%- for message in messages %}
  {{- '<|im_start|>' ~ message.role ~ '\n' ~ message.content ~ '<|im_end|>\n' }}
{%- endfor %}
{{- '<|im_start|>assistant\n' if add_generation_prompt }})";

constexpr std::string_view kLlama3 = R"(
{%- macro header(role) %}<|start_header_id|>{{ role }}<|end_header_id|>{{ '\n\n' }}{% endmacro %}
{{- bos_token }}
{%- for message in messages %}
  {{- header(message.role) ~ message.content | trim ~ '<|eot_id|>' }}
{%- endfor %}
{{- header('assistant') if add_generation_prompt }})";

constexpr std::string_view kGemma = R"(
{%- set has_system = messages[0].role == 'system' %}
{{- bos_token }}
{%- for message in messages[1 if has_system else 0:] %}
  {%- if message.role != loop.cycle('user', 'assistant') %}
    {{- raise_exception('after any system message, user and assistant must alternate') }}
  {%- endif %}
  {{- '<start_of_turn>' ~ loop.cycle('user', 'model') ~ '\n' }}
  {{- messages[0].content ~ '\n\n' if has_system and loop.first }}
  {{- message.content | trim ~ '<end_of_turn>\n' }}
{%- else %}
  {{- raise_exception('a user message must follow the system message') }}
{%- endfor %}
{{- '<start_of_turn>model\n' if add_generation_prompt }})";

constexpr std::string_view kDeepSeek2 = R"(
{{- bos_token }}
{%- for message in messages %}
  {%- if message.role == 'assistant' %}
    {{- 'Assistant: ' ~ message.content ~ '<｜end▁of▁sentence｜>' }}
  {%- elif message.role != 'tool' %}
    {{- ('User: ' if message.role == 'user') ~ message.content ~ '\n\n' }}
  {%- endif %}
{%- endfor %}
{{- 'Assistant:' if add_generation_prompt }})";

constexpr std::string_view kDeepSeek3 = R"(
{{- bos_token }}
{%- for message in messages %}
  {%- if message.role == 'system' %}
    {{- message.content if loop.first else raise_exception('a system message must come first') }}
  {%- elif message.role == 'user' %}
    {{- '<｜User｜>' ~ message.content }}
  {%- elif message.role == 'assistant' %}
    {{- '<｜Assistant｜>' ~ message.content ~ '<｜end▁of▁sentence｜>' }}
  {%- endif %}
{%- endfor %}
{{- '<｜Assistant｜>' if add_generation_prompt }})";

constexpr ChatFormat kFormats[] = {
    {"chatml", {"<|im_end|>", "<|im_start|>"}, kChatMl},
    {"llama3", {"<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"}, kLlama3},
    {"gemma", {"<end_of_turn>", "<start_of_turn>"}, kGemma},
    {"deepseek2", {"<｜end▁of▁sentence｜>"}, kDeepSeek2},
    {"deepseek3", {"<｜end▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>"}, kDeepSeek3}};

}  // namespace

Span<const ChatFormat> chat_formats() { return kFormats; }

}  // namespace nf
