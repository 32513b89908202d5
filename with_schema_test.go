package main

import (
	"strings"
	"testing"
)

func schemaProject(t *testing.T, script ...any) *project {
	example, err := readText("references/examples/schema.json", schemaMaxBytes)
	must(t, err)
	return newProject(t, script...).Write("schema.json", "\ufeff"+strings.ReplaceAll(example, "\n", "\r\n"))
}

func TestSchemaRepairsAndPrintsOnlyJSON(t *testing.T) {
	t.Parallel()
	p := schemaProject(t, "Looking. [MEMORY LIST]", `{"city": "Oslo", "country": "Norway"}`,
		fakeRaw{Status: 400, Body: "cannot make a grammar"}, "Sorry:\n```json\n{\"country\": \"NO\",\n \"city\": \"Os\u202elo\"}\n```")
	result := p.Run("", "run", "--schema", "schema.json", "which city?")
	wantEqual(t, result.Code, 0)
	wantEqual(t, result.Stdout, `{"country":"NO","city":"Os\u202elo"}`+"\n")
	requests := p.Model.Requests()
	wantHas(t, requests[0].system(), `{"type":"object","properties":{"city"`)
	wantLacks(t, requests[1].Raw+requests[3].Raw, "response_format")
	wantHas(t, requests[2].Raw, `"response_format":{"json_schema":{"name":"answer","schema":{"type":"object"`)
	wantHas(t, requests[2].last(), `"country" must match the pattern`)
}

func TestSchemaGivesUp(t *testing.T) {
	t.Parallel()
	p := schemaProject(t)
	p.Model.Always(`{"city": "Oslo"}`)
	result := p.Run("", "run", "--schema", "schema.json", "which city?")
	wantEqual(t, result.Code, 1)
	wantEqual(t, result.Stdout, "")
	wantHas(t, result.Stderr, `after 3 repairs: "country" is required`)
	wantEqual(t, len(p.Model.Requests()), 4)

	wantEqual(t, p.Write("bad.json", `{"unevaluatedItems": false}`).Run("", "run", "--schema", "bad.json", "x").Code, 2)
	_, err := p.Write("workspace/s.json", "{}").TryAgent("--schema", "workspace/s.json")
	wantHas(t, err, "the model can write")
}

func TestSchemaFindsJSON(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string]string{
		`"a {b}"`: `"a {b}"`, "```\n[1]\n```": "[1]", `Here: {"a": [1]}. Done.`: `{"a": [1]}`, "See [1].": "See [1].",
		`{"a": 1} or {"a": 2}`: `{"a": 1} or {"a": 2}`, `[{"a": 1}, {"a"`: `[{"a": 1}`,
	} {
		wantEqual(t, schemaFindJSON(answer), want)
	}
}

func TestSchemaKeywords(t *testing.T) {
	t.Parallel()
	for _, test := range [][]string{ // a schema, a valid value, and invalid ones
		{`true`, `null`, `{"a": 1, "\u0061": 2}`, `1e999999999`, `{`},
		{`{"type": "integer"}`, `1.0e2`, `1.0000000000000000001`, `1e-400`, `"1"`},
		{`{"type": ["string", "null"]}`, `null`, `1`},
		{`{"enum": [[1], 9007199254740993]}`, `[1.0]`, `9007199254740992`, `[true]`},
		{`{"const": null}`, `null`, `false`},
		{`{"minimum": 1, "exclusiveMaximum": 2}`, `1`, `2`, `0.99999999999999999999`},
		{`{"exclusiveMinimum": 1, "maximum": 2}`, `2`, `1`, `2.00000000000000000001`},
		{`{"multipleOf": 0.01}`, `19.99`, `19.999`},
		{`{"minLength": 2, "maxLength": 2}`, `"日本"`, `"日"`, `"a:c"`},
		{`{"pattern": "^[\\u4e00-\\u9fff]\\\\user$"}`, `"日\\user"`, `"a\\user"`},
		{`{"format": "date"}`, `"2024-02-29"`, `"2023-02-29"`},
		{`{"format": "date-time"}`, `"2024-01-02T03:04:05.6+01:00"`, `"2024-01-02T3:04:05Z"`, `"2024-01-02T03:04:05"`},
		{`{"format": "time"}`, `"03:04:05Z"`, `"25:04:05Z"`},
		{`{"format": "email"}`, `"a@b.example"`, `"A <a@b.example>"`, `"a@b=c.example"`},
		{`{"format": "uri"}`, `"https://b.example/a?b"`, `"/a"`, `"https://b.example/a b"`},
		{`{"format": "uuid"}`, `"0123abcd-0123-0123-0123-0123456789AB"`, `"0123"`},
		{`{"format": "ipv6"}`, `"::1"`, `"127.0.0.1"`},
		{`{"prefixItems": [{"type": "string"}], "items": {"type": "number"}}`, `["a", 1]`, `[1]`, `["a", "b"]`},
		{`{"items": false}`, `[]`, `[1]`},
		{`{"minItems": 1, "maxItems": 2, "uniqueItems": true}`, `[1, "1"]`, `[]`, `[1, 2, 3]`, `[{"a": 1}, {"a": 1.0}]`},
		{`{"contains": {"const": 1}, "maxContains": 2}`, `[0, 1]`, `[0]`, `[1, 1, 1]`},
		{`{"properties": {"a": {"type": "string"}, "b": false}}`, `{}`, `{"a": null}`, `{"b": 1}`},
		{`{"properties": {"a": true}, "patternProperties": {"^x": {"type": "null"}}, "additionalProperties": false}`, `{"a": 1, "x1": null}`, `{"x1": 1}`, `{"b": 1}`},
		{`{"propertyNames": {"maxLength": 1}, "minProperties": 1}`, `{"a": 1}`, `{"ab": 1}`, `{}`},
		{`{"dependentRequired": {"a": ["b"]}, "dependentSchemas": {"b": {"required": ["c"]}}}`, `{"c": 1}`, `{"a": 1}`, `{"b": 1}`},
		{`{"allOf": [{"minimum": 1}, {"not": {"const": 2}}]}`, `1`, `0`, `2`},
		{`{"oneOf": [{"maximum": 2}, {"multipleOf": 2}]}`, `4`, `2`, `3`},
		{`{"if": {"type": "string"}, "then": {"const": "a"}, "else": {"const": 1}}`, `"a"`, `"b"`, `2`},
		{`{"$id": "x", "$defs": {"a/b": {"type": "array", "items": {"$ref": "#"}}}, "$ref": "#/$defs/a~1b"}`, `[[], [[]]]`, `[[], [1]]`},
		{`{"anyOf": [{"type": "array", "items": {"$ref": "#"}}, {"type": "array", "items": {"$ref": "#"}}]}`, `[[]]`, strings.Repeat("[", 60) + "1" + strings.Repeat("]", 60)},
	} {
		root, err := schemaRead(test[0])
		must(t, err)
		for i, value := range test[1:] {
			if err := schemaCheck(root, value); (err == nil) != (i == 0) {
				t.Errorf("%s against %s: %v", value, test[0], err)
			}
		}
	}
}

func TestSchemaRefusesWhatItCannotCheck(t *testing.T) {
	t.Parallel()
	for schema, want := range map[string]string{
		`{"properties": {"a": {"maxlength": 1}}}`: `#/properties/a/maxlength: the keyword "maxlength" cannot be checked`,
		`{"$defs": {"a": {"$id": "x"}}}`:          `"$id" cannot be checked`,
		`{"format": "iban"}`:                      `the format "iban" cannot be checked`,
		`{"pattern": "(?=a)"}`:                    "#/pattern cannot be checked",
		`{"$ref": "other.json#"}`:                 "leads to nothing in this file",
		`{"anyOf": [{"$ref": "#"}]}`:              "leads back to itself",
		`{"items": [{}]}`:                         "#/items must be a schema",
		`{"type": "str"}`:                         "must be one of",
		`{"required": true}`:                      "must be of type array",
		`{"multipleOf": 0.0}`:                     "more than 0",
		`{"exclusiveMinimum": true}`:              "must be of type number",
	} {
		_, err := schemaRead(schema)
		wantHas(t, err, want)
	}
}

func TestSchemaLeavesASectionOfThatName(t *testing.T) {
	t.Parallel()
	a := newProject(t).Write("s.json", `{"type": "string"}`).Agent("--schema", "s.json")
	a.Prompt.SetText("schema", "The tables are a and b.")
	wantHas(t, openTestSession(t, a, SessionOptions{}).SystemPrompt(t.Context()), "The tables are", `{"type":"string"}`)
}

func BenchmarkSchemaItems(b *testing.B) {
	benchSizes(b, 1000, func(b *testing.B, n int) {
		p := newProject(b).Write("schema.json", `{"type": "array", "uniqueItems": true, "items": {"required": ["id"],
			"properties": {"id": {"type": "integer", "minimum": 0}, "name": {"pattern": "^w"}}}}`)
		var items []benchArgs
		for line := range strings.Lines(benchLines(n)) {
			items = append(items, benchArgs{"id": len(items), "name": line})
		}
		for p.Model.Always(string(encodeJSON(items))); b.Loop(); {
			wantEqual(b, strings.Count(p.Run("", "run", "--schema", "schema.json", "go").Stdout, `"id"`), n)
		}
	})
}
