#include "tests/libpipeline/text/jinja/rendering.hpp"

namespace stagewise::test {

TEST_CASE("jinja: values print as in Python") {
  CHECK_EQ(rendered("{{ none }} {{ true }} [{{ absent }}] {{ (1,) }} {{ () }} {{ [absent] }}"),
           "None True [] (1,) () [Undefined]");
  CHECK_EQ(rendered("{{ 1.0 }} {{ 0.1 + 0.2 }} {{ 1e15 }} {{ 1e16 }} {{ 0.00001 }} {{ -0.0 }}"),
           "1.0 0.30000000000000004 1000000000000000.0 1e+16 1e-05 -0.0");
  CHECK_EQ(rendered("{{ record }}"), "{'b': 1, 'a': [1.5, None, True], 'items': 'own'}");
  CHECK_EQ(rendered(R"({{ ["it's", 'a"\'', 'é\n\x00\u00a0'] }})"),
           R"(["it's", 'a"\'', 'é\n\x00\xa0'])");
  CHECK_EQ(rendered(R"({{ 'a' "b" '\101\x42\u00e9\q' }})"), R"(abABé\q)");
}

TEST_CASE("jinja: arithmetic follows Python, with Jinja's precedence") {
  CHECK_EQ(
      rendered("{{ 7 // 2 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 7 % -3 }} {{ 6 / 3 }} {{ true + 1 }}"),
      "3 -4 2 -2 2.0 2");
  CHECK_EQ(rendered("{{ 1 + 2 * 3 }} {{ 1 ~ 2 * 3 }} {{ -1 | abs }} {{ 'a' + ' b ' | trim }}"),
           "7 16 1 ab");
  CHECK_EQ(rendered("{{ 'ab' * 2 }} {{ 2 * [1] + [2] }} [{{ 'a' * -1 }}]"), "abab [1, 1, 2] []");
  CHECK_REFUSED(rendered("{{ 1 // 0 }}"), "division by zero");
  CHECK_REFUSED(rendered("{{ 9223372036854775807 + 1 }}"), "more than 64 bits");
  CHECK_REFUSED(rendered("{{ 'a' + none }}"), R"(cannot apply "+" to a string and none)");
}

TEST_CASE("jinja: comparisons and logic follow Python") {
  CHECK_EQ(rendered("{{ 1 < 2 < 2 }} {{ 1 == 1.0 }} {{ [1] == (1,) }} {{ [1, 2] < [1, 3] }} {{ 'b' "
                    ">= 'a' }}"),
           "False True False True True");
  CHECK_EQ(rendered("{{ {'a': 1, 'b': 2} == {'b': 2, 'a': 1} }} {{ absent == none }}"),
           "True False");
  CHECK_EQ(
      rendered("{{ 'll' in word }} {{ 'a' not in record }} {{ 2 in numbers }} {{ 1 in absent }}"),
      "True False True False");
  CHECK_EQ(rendered("{{ 0 or 'a' }} {{ 1 and [] }} {{ not 1 == 2 }} {{ false and absent.a }}"),
           "a [] True False");
  CHECK_REFUSED(rendered("{{ 1 < 'a' }}"), "cannot order an integer and a string");
}

TEST_CASE("jinja: indices and slices count characters") {
  CHECK_EQ(
      rendered(
          "{{ word[1] }} {{ word[-1] }} [{{ word[9] }}] {{ word | length }} {{ people.0.name }}"),
      "é o [] 5 bo");
  CHECK_EQ(rendered("{{ word[1:3] }} {{ word[::-2] }} {{ word[-9:9] }} [{{ word[3:1] }}]"),
           "él olh héllo []");
  CHECK_EQ(
      rendered(
          "{{ numbers[1:] }} {{ numbers[:-1] }} {{ numbers[::-1] }} {{ range(9, 0, -4) | list }}"),
      "[1, 2] [3, 1] [2, 1, 3] [9, 5, 1]");
  CHECK_REFUSED(rendered("{{ word[::0] }}"), "the step of a slice is zero");
}

TEST_CASE("jinja: a dot prefers a method, and brackets an entry") {
  CHECK_EQ(
      rendered(
          "{{ record['items'] }} {{ record.items is callable }} {{ record['keys'] is callable }}"),
      "own True True");
  CHECK_EQ(
      rendered("{{ record.pop is defined }} {{ none.a is defined }} {{ word.zfill is defined }}"),
      "False False True");
  CHECK_REFUSED(rendered("{{ numbers.append(1) }}"),
                R"(expected a function, but got undefined "append")");
}

TEST_CASE("jinja: strings have Python's methods") {
  CHECK_EQ(rendered("{{ [padded.strip(), padded.lstrip(), padded.rstrip(), word.strip('ohé')] }}"),
           R"(['a,b', 'a,b \n', ' a,b', 'll'])");
  CHECK_EQ(
      rendered("{{ padded.split(',') }} {{ ' a  b c '.split() }} {{ ' a b c '.split(none, 1) }}"),
      R"([' a', 'b \n'] ['a', 'b', 'c'] ['a', 'b c '])");
  CHECK_EQ(
      rendered("{{ 'a,b,c'.split(',', 1) }} {{ 'a,b,c'.rsplit(',', 1) }} {{ 'aaa'.rsplit('aa') }}"),
      "['a', 'b,c'] ['a,b', 'c'] ['a', '']");
  CHECK_EQ(rendered(R"({{ 'a\r\nb\n\nc'.splitlines() }} {{ '-'.join(['a', 'b']) }})"),
           "['a', 'b', '', 'c'] a-b");
  CHECK_EQ(rendered("{{ word.replace('l', 'L', 1) }} {{ word.replace('', '.') }}"),
           "héLlo .h.é.l.l.o.");
  CHECK_EQ(
      rendered("{{ word.startswith(('x', 'hé')) }} {{ word.endswith('l') }} {{ word.find('l') }}"),
      "True False 2");
  CHECK_EQ(
      rendered("{{ word.removeprefix('hé') }} {{ word.removesuffix('x') }} {{ word.count('l') }}"),
      "llo héllo 2");
  CHECK_EQ(rendered("{{ 'straße'.upper() }} {{ 'ΟΔΟΣ ΣΑ'.lower() }} {{ 'éA b'.capitalize() }}"),
           "STRASSE οδος σα Éa b");
  CHECK_EQ(rendered(R"({{ "it's a-b".title() }} {{ "it's a-b" | title }})"), "It'S A-B It's A-B");
  CHECK_EQ(rendered("{{ '{} {{}} {a}'.format(1, a=[2]) }} {{ '%s %d%%' % ('a', 2) }} {{ '%s' | "
                    "format(none) }}"),
           "1 {} [2] a 2% None");
}

TEST_CASE("jinja: dicts and lists have Python's methods") {
  CHECK_EQ(rendered("{{ record.get('b') }} {{ record.get('z') }} {{ record.get('z', 2) }}"),
           "1 None 2");
  CHECK_EQ(rendered("{{ record.keys() | list }} {{ dict(a=1).items() | list }} {{ record.values() "
                    "| first }}"),
           "['b', 'a', 'items'] [('a', 1)] 1");
  CHECK_EQ(rendered("{{ numbers.index(2) }} {{ numbers.count(1) }} {{ dict({'a': 1}, a=2, b=3) }}"),
           "2 1 {'a': 2, 'b': 3}");
}

TEST_CASE("jinja: tojson is that of Python's json module") {
  CHECK_EQ(rendered("{{ record | tojson }}"),
           R"({"b": 1, "a": [1.5, null, true], "items": "own"})");
  CHECK_EQ(rendered(R"({{ ['<é>', quoted, '\x01'] | tojson }})"), R"(["<é>", "a\"b\n", "\u0001"])");
  CHECK_EQ(rendered("{{ 'é😀' | tojson(ensure_ascii=true) }}"), R"("\u00e9\ud83d\ude00")");
  CHECK_EQ(rendered("{{ {'a': [1, []], 2: {}} | tojson(indent=1) }}"),
           "{\n \"a\": [\n  1,\n  []\n ],\n \"2\": {}\n}");
  CHECK_EQ(rendered("{{ record | tojson(sort_keys=true, separators=(',', ':')) }}"),
           R"({"a":[1.5,null,true],"b":1,"items":"own"})");
  CHECK_REFUSED(rendered("{{ absent | tojson }}"),
                R"(filter "tojson": cannot write undefined "absent" as JSON)");
}

TEST_CASE("jinja: filters change single values") {
  CHECK_EQ(
      rendered("{{ absent | default('a') }} {{ none | default('a') }} {{ '' | d('a', true) }}"),
      "a None a");
  CHECK_EQ(rendered("{{ ' 12 ' | int }} {{ '1.9' | int }} {{ 'x' | int(7) }} {{ '2' | float }} {{ "
                    "1 | string + 'a' }}"),
           "12 1 7 2.0 1a");
  CHECK_EQ(rendered(R"({{ 'a\n\nb' | indent(2) }}|{{ 'a\n\nb' | indent('>', true, true) }})"),
           "a\n\n  b|>a\n>\n>b");
  CHECK_EQ(rendered("{{ '<' | safe + '<' }} {{ '<' | safe ~ '<' }} {{ '<&' | e | e }}"),
           "<&lt; << &lt;&amp;");
}

TEST_CASE("jinja: filters go through sequences") {
  CHECK_EQ(
      rendered("{{ numbers | sort }} {{ numbers | reverse | join('-') }} {{ numbers | last }}"),
      "[1, 2, 3] 2-1-3 2");
  CHECK_EQ(rendered("{{ numbers | min }} {{ numbers | max }} {{ people | sum(attribute='age') }}"),
           "1 3 80");
  CHECK_EQ(rendered("{{ people | map(attribute='name', default='?') | map('upper') | list }}"),
           "['BO', 'AL', '?']");
  CHECK_EQ(rendered("{{ people | selectattr('age', 'equalto', 30) | rejectattr('name') | list }}"),
           "[{'age': 30}]");
  CHECK_EQ(
      rendered("{{ numbers | select('odd') | list }} {{ numbers | reject('in', [1, 2]) | list }}"),
      "[3, 1] [3]");
  CHECK_EQ(rendered("{{ people[:2] | sort(attribute='name') | join(',', attribute='age') }}"),
           "20,30");
  CHECK_EQ(
      rendered("{{ ['b', 'A', 'a'] | unique | list }} {{ ['a', 'b', 'A'] | sort(reverse=true) }}"),
      "['b', 'A'] ['b', 'a', 'A']");
  CHECK_EQ(rendered("{{ {'b': 1, 'A': 2} | dictsort }} {{ {'b': 1} | items | list }}"),
           "[('A', 2), ('b', 1)] [('b', 1)]");
  CHECK_EQ(rendered("{{ 'a generator is true' if [] | select }}"), "a generator is true");
}

TEST_CASE("jinja: tests tell kinds apart as Jinja's do") {
  CHECK_EQ(rendered("{{ word is sequence }} {{ record is sequence }} {{ none is iterable }} {{ "
                    "absent is iterable }}"),
           "True True False True");
  CHECK_EQ(
      rendered("{{ true is number }} {{ true is integer }} {{ 1 is true }} {{ 1.0 is float }}"),
      "True False False True");
  CHECK_EQ(rendered("{{ record is mapping }} {{ word is not string }} {{ 6 is divisibleby 3 }} {{ "
                    "0 is sameas false }}"),
           "True False True False");
}

TEST_CASE("jinja: strftime_now formats the time") {
  CHECK_EQ(rendered("{{ strftime_now('%Y') | int > 2020 }} {{ strftime_now('%d %b%%') | length }}"),
           "True 7");
  CHECK_REFUSED(rendered("{{ strftime_now('%999999Y') }}"),
                R"(the time format "%999999Y" is not supported)");
}

}  // namespace stagewise::test
