// host/chat/jinja/template_test.cpp: the language, its marks and its limits. Each expected text is also Jinja2's.
#include "host/chat/jinja/template.h"

#include <doctest/doctest.h>

#include <bit>

#include "host/chat/json_value.h"
#include "testing/files.h"

namespace nf::jinja {
namespace {

constexpr const char* kVariables = R"({"s": " Ab <é> ", "l": [3, 1, 2], "d": {"b": 1, "items": "x", "a": [0.5, null]},
  "m": [{"r": "u", "c": "Q"}, {"r": "a", "c": "A", "t": true}, {"r": "u", "c": "q"}], "big": 18446744073709551615})";

String marked_text(const std::string& source, const Limits& limits = {}) {
  return Template(source, "t").render(template_value(JsonDocument(kVariables, "").root(), 1).entries(), limits);
}

using Cases = std::initializer_list<std::pair<const char*, const char*>>;

void check_texts(Cases cases) {
  for (const auto& known : cases) {
    std::string text;
    const std::string error = error_of([&] { text = encode(marked_text(known.first)); });
    CHECK_MESSAGE(text == known.second, std::string(known.first), ": ", error);
  }
}

void check_errors(Cases cases, const Limits& limits = {}) {
  for (const auto& known : cases) {
    const std::string error = error_of([&] { marked_text(known.first, limits); });
    CHECK_MESSAGE(error.find(known.second) != std::string::npos, std::string(known.first), ": ", error);
  }
}

TEST_CASE("white space goes as trim_blocks, lstrip_blocks and the signs say") {
  check_texts({
      {"a\n  {% if 1 %}\n b\n\t{% endif %}\n\nc\n", "a\n b\n\nc"},
      {"  {% if 1 %}a {% endif %} {{ 1 }}\n  {{ 2 }}\n\n", "a  1\n  2\n"},
      {"a \n{%- if 1 -%} \n b {{- 1 -}} c {%+ endif +%}\nd", "ab1c \nd"},
      {"a\r\n  {# x #}\r\nb {#- y -#} c\r{#+ z +#}\n{##}{#-#} d", "a\nbc\n\n d"},
      {"{% raw %}\n{{ a }} {% if %}\n  {% endraw %}\nb{%- raw -%} c {%- endraw -%} d", "\n{{ a }} {% if %}\nbcd"},
      {"{{ {'a': {'b': '}}'}}.a.b }}{ {{ '%}' }} }}", "}}{ %} }}"},
  });
}

TEST_CASE("literals and operators are Python's") {
  check_texts({
      {R"({{ 'a' "b" '\x41\u00e9\101\q\'\\' }})", R"(abAéA\q'\)"},
      {"{{ 1_000 }} {{ 1.50 }} {{ 1e3 }} {{ 1e16 }} {{ 1e-5 }} {{ -0.0 }}", "1000 1.5 1000.0 1e+16 1e-05 -0.0"},
      {"{{ -7 // 2 }} {{ -7 % 3 }} {{ 7 % -3 }} {{ 2 ** 3 ** 2 }} {{ 7 / 2 }} {{ true + 1 }}", "-4 2 -2 64 3.5 2"},
      {"{{ 0.1 + 0.2 }} {{ 1 / 3 }} {{ 1.1 * 1.1 }} {{ 1 - 1e-20 }}",
       "0.30000000000000004 0.3333333333333333 1.2100000000000002 1.0"},
      {"{{ 1 + 2 * 3 }} {{ 'a' ~ 2 * 3 + 'b' }} {{ -l|length if 0 else -3|abs }} {{ not 1 in l }}", "7 a6b 3 False"},
      {"{{ 1 < 2 < 2 }} {{ 1 == 1.0 == true }} {{ [1] == (1,) }} {{ [1, 2] < [1, 3] }} {{ 'é' > 'z' }}",
       "False True False True True"},
      {"{{ '' or 0 or 'a' }} {{ 1 and [] }} {{ 'a' if 0 }}|{{ 'b' not in d }} {{ 'Ab' in s }} {{ 1 in x }}",
       "a [] |False True False"},
      {"{{ 'ab' * 2 }} {{ 2 * [0] + [1] }} {{ '%s-%d%%' % ('a', 2.7) }} {{ 1, 2 }}", "abab [0, 0, 1] a-2% (1, 2)"},
      {R"({{ [none, true, "it's", 'a"\'\n\x01\u00a0', (), (1,), x] }} {{ d }} {{ big }})",
       R"([None, True, "it's", 'a"\'\n\x01\xa0', (), (1,), Undefined] {'b': 1, 'items': 'x', 'a': [0.5, None]} 18446744073709551615)"},
  });
}

TEST_CASE("items and slices count characters, and what is absent is undefined") {
  check_texts({
      {"{{ s[5] }}{{ s[-2] }}{{ s[99] }}{{ s[1:3] }}{{ s[::-1] }}{{ s[-3:1:-2] }}{{ s|length }}", "é>Ab >é< bA é 8"},
      {"{{ l[1:] }}{{ l[:-1] }}{{ l[5:] }}{{ l[::2] }}{{ m.0.c }}{{ d.a.0 }}", "[1, 2][3, 1][][3, 2]Q0.5"},
      {"{{ d['items'] }} {{ d.items is callable }} {{ m[0]['items'] is defined }} {{ d.z is defined }}",
       "x True True False"},
      {"{{ none.a }}{{ s.a }}{{ l['a'] }}{{ x|length }}{{ x|list }}{{ x ~ 1 }}{{ x == y }}", "0[]1True"},
  });
}

TEST_CASE("a loop, a macro and a block each have a scope, and a namespace crosses them") {
  check_texts({
      {"{% set a = 0 %}{% for i in l %}{{ a }}{% set a = i %}{{ a }}{% endfor %}{{ a }}{{ i }}", "0301020"},
      {"{% set n = namespace(a=0) %}{% for i in l %}{% set n.a = n.a + i %}{% endfor %}{{ n.a }}", "6"},
      {"{% for i in l if i > 1 %}{{ loop.index }}/{{ loop.length }}{{ loop.last }}{{ loop.previtem }}{{ loop.nextitem "
       "}}"
       "{{ loop.cycle('a', 'b') }}{{ loop.revindex0 }} {% endfor %}",
       "1/2False2a1 2/2True3b0 "},
      {"{% for i in range(9) %}{% if i is odd %}{% continue %}{% elif i > 4 %}{% break %}{% endif %}{{ i }}{% endfor "
       "%}",
       "024"},
      {"{% for i in x %}a{% else %}b{% endfor %}{% for k, (v, w) in [(1, 'ab')] %}{{ k, v, w }}{% endfor %}",
       "b(1, 'a', 'b')"},
      {"{% macro f(n, e='!' ~ n) %}{{ f(n - 1) if n else g }}{{ e }}{% endmacro %}{% set g = 'g' %}{{ f(2, e='.') }}",
       "g!0!1."},
      {"{% macro f() %}{{ i }}{{ varargs }}{{ kwargs }}{% endmacro %}{% for i in [1] %}{{ f(*l, **{'a': i}) }}{% "
       "endfor %}",
       "(3, 1, 2){'a': 1}"},
      {"{% macro f() %}<{{ caller(1) }}>{% endmacro %}{% call(a) f() %}{{ a }}{% endcall %}", "<1>"},
      {"{% set a | trim | upper %} b{% set c = 1 %} {% endset %}{{ a }}{{ c }}{% filter replace('a', 'b') %}a{% "
       "endfilter %}",
       "Bb"},
      {"{% set a, b = 1, 2 %}{% with a = b, b = a %}{{ a }}{{ b }}{% endwith %}{% generation %}{{ a }}{% endgeneration "
       "%}",
       "211"},
  });
}

TEST_CASE("filters and tests are those of Jinja and transformers") {
  check_texts({
      {"{{ s|trim }}|{{ s|trim(' >')|upper }}|{{ 'ΟΔΟΣ İ Я'|lower }}|{{ 'ß'|upper }}|{{ 'aB c-d'|title }}|{{ "
       "'aB'|capitalize }}",
       "Ab <é>|AB <É|οδος i̇ я|SS|Ab C-D|Ab"},
      {R"({{ 'a\n\nb\n'|indent(2) }}|{{ 'a\n\nb'|indent('>', first=true, blank=true) }}|{{ 'aa'|replace('', '-') }})",
       "a\n\n  b\n|>a\n>\n>b|-a-a-"},
      {"{{ x|default(1) }}{{ none|default(1) }}{{ ''|d(2, true) }} {{ ' 12'|int }}{{ '2.9'|int }}{{ 'a'|int(5) }} {{ "
       "'.5'|float }}",
       "1None2 1225 0.5"},
      {R"({{ d|tojson }} {{ '"\\\n\x7f<é'|tojson }} {{ '🙂'|tojson(true) }} {{ {1: (), none: big}|tojson }})",
       "{\"b\": 1, \"items\": \"x\", \"a\": [0.5, null]} \"\\\"\\\\\\n\x7f<é\" \"\\ud83d\\ude42\" {\"1\": [], "
       "\"null\": 18446744073709551615}"},
      {"{{ {'b': [1, {}], 'a': 2}|tojson(indent=1, sort_keys=true) }}{{ l|tojson(separators=(',', ':')) }}",
       "{\n \"a\": 2,\n \"b\": [\n  1,\n  {}\n ]\n}[3,1,2]"},
      {"{{ '<'|safe + '<' }} {{ '<'|safe ~ '<' }} {{ '<'|e|e }} {{ '%s'|format(l) }}", "<&lt; << &lt; [3, 1, 2]"},
      {"{{ m|selectattr('r', 'eq', 'u')|map(attribute='c')|join(',') }} {{ m|rejectattr('t')|list|length }}", "Q,q 2"},
      {"{{ l|select('>', 1)|map('string')|list }} {{ m|map(attribute='t', default=0)|list }} {{ none|map('trim')|list "
       "}}",
       "['3', '2'] [0, True, 0] []"},
      {"{{ l|sort }}{{ m|sort(true, attribute='c')|join(attribute='c') }}{{ m|unique(attribute='c')|list|length }}",
       "[1, 2, 3]QqA2"},
      {"{{ l|min }}{{ l|max }}{{ l|sum }}{{ l|first }}{{ l|last }}{{ l|reverse|list }}{{ []|first }}{{ "
       "d|dictsort|first }}",
       "13632[2, 1, 3]('a', [0.5, None])"},
      {"{% set g = l|reject('none') %}{{ g|first }}{{ g|list }}{{ g|list }}{{ 'y' if g }}{{ d|items|first }}",
       "3[1, 2][]y('b', 1)"},
      {"{{ [s is iterable, d is sequence, 1 is true, true is number, true is integer, x is not none, 4 is divisibleby "
       "2] }}",
       "[True, True, False, True, False, True, True]"},
  });
}

TEST_CASE("methods and functions are Python's, and the date is fixed") {
  check_texts({
      {"{{ s.split() }}{{ 'a,b,'.split(',') }}{{ 'a, b, c'.rsplit(', ', 1) }}{{ ' a b '.split(none, 1) }}",
       "['Ab', '<é>']['a', 'b', '']['a, b', 'c']['a', 'b ']"},
      {R"({{ 'a\r\nb\n'.splitlines() }}{{ 'a=b=c'.partition('=') }}{{ 'a'.rpartition('=') }}{{ '-'.join('ab') }})",
       "['a', 'b']('a', '=', 'b=c')('', '', 'a')a-b"},
      {"{{ s.startswith(('x', ' A')) }}{{ s.endswith('b', 0, 3) }}{{ s.find('é') }}{{ s.rfind('z') }}{{ s.count(' ') "
       "}}",
       "TrueTrue5-13"},
      {"{{ s.lstrip().removeprefix('Ab').rstrip(' >') }}{{ 'aaa'.replace('a', 'b', 2) }}{{ \"it's\".title() }}",
       " <ébbaIt'S"},
      {"{{ '{}{{{}}}'.format(1, 'a') }}{{ '{1}{x}'.format(1, 2, x=3) }}{{ '12'.isdigit() }}{{ 'a1'.islower() }}",
       "1{a}23TrueTrue"},
      {"{{ 'a'.find('', 1) }}{{ 'a'.find('', 2) }}{{ 'a'.startswith('', 2) }}{{ 'a'.count('', 2) }}", "1-1False0"},
      {"{{ d.get('b') }}{{ d.get('z') }}{{ d.get('z', 2) }}{{ d.keys()|list }}{{ l.index(1) }}",
       "1None2['b', 'items', 'a']1"},
      {"{{ dict(m[0], r=1) }}{{ range(5, 0, -2)|list }}{{ strftime_now('%d %b %Y, %A %-m') }}",
       "{'r': 1, 'c': 'Q'}[5, 3, 1]26 Jul 2024, Friday 7"},
  });
}

TEST_CASE("floats round as the machine's doubles do") {
  std::mt19937_64 random(1);
  const auto draw = [&] {
    return std::bit_cast<double>(random() >> 1 >> random() % 12 * (random() % 2) | random() << 63);
  };
  size_t wrong = 0;
  for (int i = 0; i < 20000; ++i) {
    const double a = draw();
    const double b = i % 2 == 0 ? draw() : a * (static_cast<double>(random() % 4096) - 2048) / 1000;
    if (!std::isfinite(a) || !std::isfinite(b) || b == 0) continue;
    const Real x{std::bit_cast<uint64_t>(a)};
    const Real y{std::bit_cast<uint64_t>(b)};
    if (std::isfinite(a + b) && (x + y).bits != std::bit_cast<uint64_t>(a + b)) ++wrong;
    if (std::isfinite(a * b) && (x * y).bits != std::bit_cast<uint64_t>(a * b)) ++wrong;
    if (std::isfinite(a / b) && (x / y).bits != std::bit_cast<uint64_t>(a / b)) ++wrong;
    if ((compare(x, y) < 0) != (a < b)) ++wrong;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a variable's characters keep their mark through every operation, and the template's own gain none") {
  for (const char* expression : {"s",
                                 "s|trim",
                                 "s|upper|lower|title|capitalize",
                                 "s[::-1][1:6]",
                                 "s|list|sort|unique|join",
                                 "s|e",
                                 "s|safe",
                                 "s|indent(0)",
                                 "s|replace('b', s)",
                                 "(s|tojson(true))[1:-1]",
                                 "([s]|string)[2:-2]",
                                 "(d|tojson)[2]",
                                 "d|first",
                                 "s.split('b')|last",
                                 "s.rpartition('b')[1]",
                                 "s.splitlines()[0] * 2",
                                 "'%s' % s",
                                 "'{}'.format(s)",
                                 "s % ()",
                                 "s.format()",
                                 "strftime_now(s)",
                                 "''.join([s]|map('string'))",
                                 "dict(d)|dictsort|first|first",
                                 "big",
                                 "f(s)"}) {
    INFO(std::string(expression));
    const String text =
        marked_text(std::string("{% macro f(a) %}{% set b %}{{ a }}{% endset %}{{ b }}{% endmacro %}{{ '<' ~ (") +
                    expression + ") ~ '>' }}");
    REQUIRE(text.size() > 2);
    for (size_t i = 0; i < text.size(); ++i) CHECK(mark_of(text[i]) == (i != 0 && i + 1 != text.size() ? 1 : 0));
  }
}

TEST_CASE("what is wrong or not implemented is an error with its line") {
  check_errors({
      {"a\n{{ 1 +\n}}", "t, line 3: a value is expected"},
      {"\n{% for a in l %}\n{{ a }}", "line 3: endfor is expected"},
      {"{% endif %}", "endif closes nothing"},
      {"{% break %}", "outside a loop"},
      {"{{ 'a }}", "never closed"},
      {"{% macro f() %}\n{{ x.y }}{% endmacro %}\n\n{{ f() }}", "line 2: x is undefined"},
      {"{{ 'a' + none }}", "a string is needed, and this is none"},
      {"\n{{ raise_exception('no\\nway') }}", "line 2: no\\x0away"},
      {"{{ l|wordwrap }}", "the filter wordwrap is not supported"},
      {"{{ l|length(1) }}", "too many arguments"},
      {"{{ l|select|length }}", "this is a generator"},
      {"{{ l.append(1) }}", "which would change a value"},
      {"{{ '{:>3}'.format(1) }}", "{:>3} is not supported"},
      {"{{ 2 ** 63 }}", "beyond 64 bits"},
      {"{{ 1 // 0 }}", "division by zero"},
      {"{{ 'Ⴀ'|lower }}", "changing the case of Ⴀ"},
      {"{{ x|tojson }}", "x is undefined"},
      {"{% include 'a' %}", "the tag include is not supported"},
      {"{{ s.__class__.__mro__ }}", "__class__ is undefined"},
  });
}

TEST_CASE("steps grow in line with the messages") {
  const Template chat(
      "{% for m in messages %}{{ '<' + m.role + '>' + messages[loop.index0].content|trim }}{% endfor %}", "t");
  for (const size_t count : {20U, 2000U}) {
    const Items messages(count, Entries{{U"role", U"user"}, {U"content", U"a"}});
    CHECK(chat.render({{U"messages", messages}}, {.steps = 200 * count}).size() == 7 * count);
  }
}

TEST_CASE("a template cannot pass its limits on steps, memory, output and depth") {
  check_errors(
      {
          {"{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}", "more than 200000 steps"},
          {"{% set a = 'a' * 9000 %}{{ (a[:4500] ~ 'b') in a }}", "steps"},
          {"{% set n = namespace(a=1, b=1) %}{% for i in range(99) %}{% set n.a, n.b = [n.a, n.a], [n.b, n.b] %}"
           "{% endfor %}{{ n.a == n.b }}",
           "steps"},
          {"{% set n = namespace(a='a') %}{% for i in range(99) %}{% set n.a = n.a ~ n.a %}{% endfor %}", "than 1 MiB"},
          {"{{ 'a' * 1001 }}", "more than 1000 characters"},
          {"{{ range(10 ** 12) }}", "1 MiB"},
          {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nested too deeply"},
          {"{% set n = namespace(a=[]) %}{% for i in range(999) %}{% set n.a = [n.a.copy] %}{% endfor %}",
           "too deeply"},
      },
      {.steps = 200000, .bytes = 1 << 20, .output = 1000});
  for (const char* part : {"(", "[", "-", "not ", "1+", "a|e|", "a.", "1 if 1 else "}) {
    std::string source = "{{ ";
    for (int i = 0; i < 2000; ++i) source += part;
    CHECK_ERROR("nested too deeply",
                Template(source + "a" + std::string(2000, part[0] == '[' ? ']' : ')') + "}}", "t"));
  }
  CHECK_ERROR("larger than 1 MiB", Template(std::string(kMaxSourceBytes + 1, 'a'), "t"));
  CHECK_ERROR("cancelled", marked_text("a", {.poll = {[](void*) { return 1; }}}));
  CHECK(encode(marked_text("{% set n = namespace() %}{% set n.a = n %}{{ n.a.a is sameas n }}")) == "True");
}

}  // namespace
}  // namespace nf::jinja
