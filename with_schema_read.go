// Reading a schema, or an answer: exact numbers, no repeated keys, and only keywords that can be checked.

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// schemaDecode returns a value in which equal numbers are spelled alike, so that equal values encode alike.
func schemaDecode(text string) (value any, err error) {
	if err := decodeJSON(text, &value); err != nil {
		return nil, fmt.Errorf("it is not JSON (%w)", err)
	}
	// Parsers differ in which of two equal keys they keep, so the one that was checked may not be the one that is used.
	if schemaCountKeys(text) != schemaCountKeys(string(encodeJSON(value))) {
		return nil, errors.New("an object has the same key twice")
	}
	return schemaRespell(value)
}

// schemaCountKeys counts the colons that stand outside the strings of valid JSON.
func schemaCountKeys(text string) (n int) {
	for i, quoted := 0, false; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == ':' && !quoted:
			n++
		}
	}
	return n
}

func schemaRespell(value any) (_ any, err error) {
	switch value := value.(type) {
	case json.Number:
		const most = 400 // beyond any float64, and still cheap
		digits, exponent, _ := strings.Cut(strings.ToLower(string(value)), "e")
		if power, _ := strconv.Atoi(exponent); len(digits) > most || power > most || power < -most {
			return nil, fmt.Errorf("the number %s has too many digits", oneLine(string(value), 30))
		}
		exact := schemaExact(value)
		places, _ := exact.FloatPrec()
		return json.Number(exact.FloatString(places)), nil
	case []any:
		for i := 0; i < len(value) && err == nil; i++ {
			value[i], err = schemaRespell(value[i])
		}
	case map[string]any:
		for key := range value {
			if value[key], err = schemaRespell(value[key]); err != nil {
				break
			}
		}
	}
	return value, err
}

// schemaExact returns nil for what is not a number.
func schemaExact(value any) *big.Rat {
	number, _ := value.(json.Number)
	exact, _ := new(big.Rat).SetString(string(number))
	return exact
}

// A schemaReader admits a schema, and rewrites it for checking: every subschema becomes an object,
// a $ref the schema that it leads to, and a pattern a *regexp.Regexp.
type schemaReader struct {
	document any
	refs     map[string]Schema
}

func schemaRead(text string) (Schema, error) {
	document, err := schemaDecode(text)
	if err != nil {
		return nil, err
	}
	root, err := (&schemaReader{document, map[string]Schema{}}).ref("#")
	if err == nil && errors.Is(schemaCheck(root, "{}"), errSchemaLoop) {
		err = errSchemaLoop
	}
	return root, err
}

func (r *schemaReader) ref(ref string) (Schema, error) {
	if known := r.refs[ref]; known != nil {
		return known, nil
	}
	pointer, err := url.PathUnescape(ref)
	steps, target := strings.Split(pointer, "/"), r.document
	for _, step := range steps[1:] {
		object, _ := target.(map[string]any)
		list, _ := target.([]any)
		target = object[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			target = list[i]
		}
	}
	if err != nil || steps[0] != "#" || target == nil {
		return nil, fmt.Errorf("the $ref %q leads to nothing in this file; it should look like #/$defs/name", ref)
	}
	r.refs[ref] = Schema{} // filled afterwards, as it may refer to itself
	read, err := r.schema(target, ref)
	maps.Copy(r.refs[ref], read)
	return r.refs[ref], err
}

func (r *schemaReader) schema(value any, at string) (read map[string]any, err error) {
	written, isObject := value.(map[string]any)
	if value == false {
		return map[string]any{"not": map[string]any{}}, nil
	} else if !isObject && value != true {
		return nil, fmt.Errorf("%s must be a schema: an object, true or false", at)
	}
	read = map[string]any{}
	for _, keyword := range slices.Sorted(maps.Keys(written)) {
		if read[keyword], err = r.keyword(keyword, written[keyword], at+"/"+keyword); err != nil {
			return nil, err
		}
	}
	return read, nil
}

func (r *schemaReader) keyword(keyword string, value any, at string) (any, error) {
	text, isText := value.(string)
	switch keyword {
	case "additionalProperties":
		if value == false { // checkWith has a better message for it than for a "not"
			return false, nil
		}
		return r.schema(value, at)
	case "items", "contains", "propertyNames", "not", "if", "then", "else":
		return r.schema(value, at)
	case "allOf", "anyOf", "oneOf", "prefixItems":
		return r.list(value, at)
	case "properties", "$defs", "definitions", "dependentSchemas":
		return r.object(value, at)
	case "patternProperties":
		return r.patterned(value, at)
	case "$ref":
		return r.ref(fmt.Sprint(value))
	case "pattern":
		if isText {
			return schemaPattern(text, at)
		}
		return nil, fmt.Errorf("%s must be a string", at)
	case "format":
		if schemaFormat(text) == nil {
			return nil, fmt.Errorf("%s: the format %s cannot be checked; remove it, or use a pattern", at, encodeJSON(value))
		}
		return value, nil
	}
	shape := schemaShapeOf(keyword)
	if shape == nil && at != "#/$id" { // deeper down, an $id would change what a $ref means
		return nil, fmt.Errorf("%s: the keyword %q cannot be checked; remove it", at, keyword)
	} else if keyword == "multipleOf" && value == json.Number("0") {
		return nil, fmt.Errorf("%s must be more than 0", at)
	}
	return value, new(schemaChecker).check(shape, value, at)
}

// schemaShapeOf describes the value of a keyword that holds no subschema. It is nil for an unknown one.
func schemaShapeOf(keyword string) Schema {
	names, zero := map[string]any{"type": "array", "items": map[string]any{"type": "string"}}, json.Number("0")
	switch keyword {
	case "type":
		kinds := map[string]any{"enum": []any{"object", "array", "string", "number", "integer", "boolean", "null"}}
		return Schema{"if": map[string]any{"type": "array"}, "then": map[string]any{"items": kinds}, "else": kinds}
	case "enum":
		return Schema{"type": "array"}
	case "required":
		return names
	case "dependentRequired":
		return Schema{"type": "object", "additionalProperties": names}
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		return Schema{"type": "number"}
	case "multipleOf":
		return Schema{"type": "number", "minimum": zero}
	case "minLength", "maxLength", "minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties":
		return Schema{"type": "integer", "minimum": zero}
	case "uniqueItems":
		return Schema{"type": "boolean"}
	case "const", "$schema", "$comment", "title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "discriminator":
		return Schema{}
	}
	if strings.HasPrefix(keyword, "x-") {
		return Schema{}
	}
	return nil
}

func (r *schemaReader) list(value any, at string) (read []any, err error) {
	written, _ := value.([]any)
	if len(written) == 0 {
		return nil, fmt.Errorf("%s must be a list of schemas", at)
	}
	read = make([]any, len(written))
	for i := 0; i < len(written) && err == nil; i++ {
		read[i], err = r.schema(written[i], fmt.Sprintf("%s/%d", at, i))
	}
	return read, err
}

func (r *schemaReader) object(value any, at string) (read map[string]any, err error) {
	written, isObject := value.(map[string]any)
	if !isObject {
		return nil, fmt.Errorf("%s must be an object of schemas", at)
	}
	read = map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		if read[name], err = r.schema(written[name], at+"/"+name); err != nil {
			break
		}
	}
	return read, err
}

// A schemaPatterned is an entry of patternProperties.
type schemaPatterned struct {
	keys   *regexp.Regexp
	schema Schema
}

func (r *schemaReader) patterned(value any, at string) (read []schemaPatterned, err error) {
	schemas, err := r.object(value, at)
	if err != nil {
		return nil, err
	}
	for _, text := range slices.Sorted(maps.Keys(schemas)) {
		keys, err := schemaPattern(text, at)
		if err != nil {
			return nil, err
		}
		read = append(read, schemaPatterned{keys, Schema(schemas).child(text)})
	}
	return read, nil
}

var schemaEscape = pattern(`\\(u[0-9A-Fa-f]{4}|.)`)

// schemaPattern compiles a pattern, with JavaScript's \uXXXX put in Go's spelling.
func schemaPattern(text, at string) (*regexp.Regexp, error) {
	compiled, err := regexp.Compile(schemaEscape().ReplaceAllStringFunc(text, func(escape string) string {
		if escape[1] == 'u' && len(escape) > 2 {
			return `\x{` + escape[2:] + "}"
		}
		return escape
	}))
	if err != nil {
		return nil, fmt.Errorf("%s cannot be checked: %w", at, err)
	}
	return compiled, nil
}
