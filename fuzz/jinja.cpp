// fuzz/jinja.cpp: chat templates. Whatever one does, it ends within its limits, and a variable's text keeps its mark.
#include "fuzz/targets.h"
#include "host/chat/formats.h"
#include "host/chat/jinja/template.h"
#include "host/chat/json_value.h"

namespace nf::fuzz {
namespace {

// The snowman shows where their text goes.
constexpr const char* kVariables = R"({"bos_token": "<s>", "add_generation_prompt": true,
  "messages": [{"role": "user", "content": " a☃\nB "}, {"role": "assistant", "content": "<think>☃</think>é"}],
  "tools": [{"name": "☃", "parameters": {"☃": [1, -2.5, null, true, 99999999999999999999]}}]})";

Inputs seeds() {
  Inputs inputs{
      "{% set n = namespace(a=[], b='') %}{% for m in messages[::-1] if m.content %}\n{% set n.a = n.a + [loop.index] "
      "%}"
      "{% set n.b = n.b ~ m['content'].split('</think>')[-1].lstrip('\\n') %}{% if loop.last %}{% break %}{% endif %}"
      "{% else %}{# none #}{% endfor %}{{ n.a|sum / 3 * 1.5e3 - 7 // 2 % 3 ** 2, n.b|upper|indent(2, true) }}",
      "{% macro f(v, d=0) -%}{% if v is mapping %}{% for k, w in v|dictsort %}{{ k|e }}{{ f(w, d=d + 1) }}{% endfor %}"
      "{% elif v is not string %}{{ v|tojson(indent=d, ensure_ascii=true) }}{{ v }}{% else %}{{ '%s' % v }}"
      "{{ '{0}{x}'.format(v, x=kwargs) }}{% endif %}{%- endmacro %}{{ f(*tools) }}{% raw %}{{ {% endraw %}",
      "{% set t | trim %}{{ messages|selectattr('role', 'in', ('user',))|map(attribute='content')|unique|join(', ') }}"
      "{% endset %}{% with a = t.rsplit(none, 1), b = {1: t[1:-1:2]} %}{{ a|sort|reverse|first ~ b.get(1).title() }}"
      "{% endwith %}{{ range(9, 0, -2)|max < '12'|int <= 12.0 and t.find('B', -3) or strftime_now('%d %b') }}"};
  for (const ChatFormat& format : chat_formats()) inputs.emplace_back(format.source);
  return inputs;
}

void run(const std::string& input) {
  static const jinja::Value variables = template_value(JsonDocument(kVariables, "").root(), 1);
  constexpr jinja::Limits kLimits{.steps = 100000, .bytes = 1 << 20, .output = 1 << 14};
  const jinja::Template parsed(input, "input");
  const jinja::String text = parsed.render(variables.entries(), kLimits);
  expect(text.size() <= kLimits.output, "the output is within its limit");
  expect(text == parsed.render(variables.entries(), kLimits), "rendering changes no variable");
  if (input.find("☃") != std::string::npos || input.find("2603") != std::string::npos) return;
  for (const char32_t c : text) expect(c != U'☃', "a variable's text keeps its mark");
}

}  // namespace

const Target kJinja{"jinja", seeds, run};

}  // namespace nf::fuzz
