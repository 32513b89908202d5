// JSON Schema: made from Go types, and checked with messages that say how to mend the value.
// Tool arguments and the config file both go through here.

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
)

// A Schema is a JSON Schema as encoding/json decodes one. Keywords that Check does not know pass through.
type Schema map[string]any

// schemaOf describes a Go type. Struct fields take the tags json, help, default, enum and min.
// If required is true, so is each field that is no pointer and has neither a default nor omitempty.
func schemaOf(t reflect.Type, required bool) Schema {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return Schema{} // it decides for itself
	}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return schemaOf(t.Elem(), required)
	case kind == reflect.Struct:
		schema := Schema{"type": "object", "properties": map[string]any{}, "additionalProperties": false}
		for _, field := range reflect.VisibleFields(t) {
			schema.addField(field, required)
		}
		return schema
	case kind == reflect.Map:
		return Schema{"type": "object", "additionalProperties": map[string]any(schemaOf(t.Elem(), required))}
	case kind == reflect.Slice:
		return Schema{"type": "array", "items": map[string]any(schemaOf(t.Elem(), required))}
	case kind == reflect.String:
		return Schema{"type": "string"}
	case kind == reflect.Bool:
		return Schema{"type": "boolean"}
	case kind == reflect.Float32 || kind == reflect.Float64:
		return Schema{"type": "number"}
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return Schema{"type": "integer"}
	}
	return Schema{}
}

func (s Schema) addField(field reflect.StructField, required bool) {
	name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
	if name == "-" || !field.IsExported() || field.Anonymous {
		return
	}
	name = cmp.Or(name, strings.ToLower(field.Name))
	property := schemaOf(field.Type, required)
	literal := func(text string) (value any) {
		if property["type"] == "string" || decodeJSON(text, &value) != nil {
			return text
		}
		return value
	}
	for tag, keyword := range map[string]string{"default": "default", "min": "minimum"} {
		if text, found := field.Tag.Lookup(tag); found {
			property[keyword] = literal(text)
		}
	}
	if help := field.Tag.Get("help"); help != "" {
		property["description"] = help
	}
	if choices := field.Tag.Get("enum"); choices != "" {
		for choice := range strings.SplitSeq(choices, ",") {
			property["enum"] = append(property.list("enum"), literal(choice))
		}
	}
	if required && property["default"] == nil && !strings.Contains(options, "omit") && field.Type.Kind() != reflect.Pointer {
		s["required"] = append(s.list("required"), name)
	}
	s.properties()[name] = map[string]any(property)
}

func (s Schema) list(keyword string) []any {
	list, _ := s[keyword].([]any)
	return list
}

func (s Schema) child(keyword string) Schema {
	child, _ := s[keyword].(map[string]any)
	return child
}

func (s Schema) properties() Schema { return s.child("properties") }

func (s Schema) property(name string) Schema { return s.properties().child(name) }

func (s Schema) requires(name string) bool { return slices.Contains(s.list("required"), any(name)) }

// Check tests a value from decodeJSON against type, enum, minimum, items, properties, required and
// additionalProperties. It lets null stand for an optional key that is left out, as models and people do.
func (s Schema) Check(value any) error {
	var check func(Schema, any, string) error
	check = func(s Schema, value any, path string) error {
		if object, isObject := value.(map[string]any); isObject {
			maps.DeleteFunc(object, func(key string, v any) bool {
				return v == nil && s.property(key) != nil && !s.requires(key) && s.property(key).checkType(nil, "") != nil
			})
		}
		return s.checkWith(check, value, path)
	}
	return check(s, value, "")
}

// checkWith checks one level, and has check look at each part. A fuller checker can be built on it.
func (s Schema) checkWith(check func(Schema, any, string) error, value any, path string) error {
	if err := cmp.Or(s.checkType(value, path), s.checkRange(value, path)); err != nil {
		return err
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			if err := check(s.child("items"), item, fmt.Sprintf("%s[%d]", path, i)); err != nil {
				return err
			}
		}
	case map[string]any:
		return s.checkObject(check, value, path)
	}
	return nil
}

func (s Schema) checkType(value any, path string) error {
	kind, kinds := jsonType(value), s.list("type")
	if one, isOne := s["type"].(string); isOne {
		kinds = []any{one}
	}
	if kinds == nil || slices.Contains(kinds, any(kind)) || kind == "integer" && slices.Contains(kinds, "number") {
		return nil
	}
	return fmt.Errorf("%s must be of type %s, not %s", describePath(path), strings.Trim(fmt.Sprint(kinds), "[]"), kind)
}

func (s Schema) checkRange(value any, path string) error {
	if choices := s.list("enum"); choices != nil && !slices.ContainsFunc(choices, func(choice any) bool { return sameJSON(choice, value) }) {
		return fmt.Errorf("%s must be one of %s", describePath(path), encodeJSON(choices))
	}
	if numberOf(value) < numberOf(s["minimum"]) {
		return fmt.Errorf("%s must be at least %v", describePath(path), s["minimum"])
	}
	return nil
}

func (s Schema) checkObject(check func(Schema, any, string) error, object map[string]any, path string) error {
	if path != "" {
		path += "."
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		property := s.property(key)
		if _, named := s.properties()[key]; !named && s["patternProperties"] == nil {
			if property = s.child("additionalProperties"); s["additionalProperties"] == false {
				return unknownKey(path, key, slices.Sorted(maps.Keys(s.properties())))
			}
		}
		if err := check(property, object[key], path+key); err != nil {
			return err
		}
	}
	for _, name := range s.list("required") {
		if _, present := object[fmt.Sprint(name)]; !present {
			return fmt.Errorf("%q is required", fmt.Sprint(path, name))
		}
	}
	return nil
}

func unknownKey(path, key string, valid []string) error {
	if valid == nil {
		return errors.New("unknown key " + describePath(path+key) + "; none is expected")
	}
	return fmt.Errorf("unknown key %q; the nearest valid one is %q", path+key, path+nearest(key, valid))
}

func describePath(path string) string {
	if path == "" {
		return "the value"
	}
	return fmt.Sprintf("%q", path)
}

func jsonType(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case bool:
		return "boolean"
	case string:
		return "string"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	}
	if n := numberOf(value); n == math.Trunc(n) {
		return "integer"
	}
	return "number"
}

// numberOf returns NaN, which fails every comparison, for what is not a number.
func numberOf(value any) float64 {
	switch n := value.(type) {
	case json.Number:
		f, _ := n.Float64()
		return f
	case float64:
		return n
	}
	return math.NaN()
}

func sameJSON(a, b any) bool {
	return numberOf(a) == numberOf(b) || string(encodeJSON(a)) == string(encodeJSON(b))
}

// fill gives a checked value its defaults, and spells whole numbers such as 3.0 as Go's integers need.
func (s Schema) fill(value any) any {
	switch value := value.(type) {
	case json.Number:
		if s["type"] == "integer" && strings.ContainsAny(string(value), ".eE") {
			return json.Number(fmt.Sprintf("%.0f", numberOf(value)))
		}
	case []any:
		for i, item := range value {
			value[i] = s.child("items").fill(item)
		}
	case map[string]any:
		for name := range s.properties() {
			if given, present := value[name]; present {
				value[name] = s.property(name).fill(given)
			} else if preset := s.property(name)["default"]; preset != nil {
				value[name] = preset
			}
		}
		if others := s.child("additionalProperties"); others != nil && s.properties() == nil { // a Go map
			for name, item := range value {
				value[name] = others.fill(item)
			}
		}
	}
	return value
}

// signature spells an object's properties in far fewer tokens than the schema: {"path": string, "limit"?: integer}.
func (s Schema) signature() string {
	switch {
	case s["enum"] != nil:
		return strings.ReplaceAll(strings.Trim(string(encodeJSON(s["enum"])), "[]"), ",", "|")
	case s["type"] == "array":
		return "[" + s.child("items").signature() + "]"
	case s.properties() == nil && s["type"] != nil:
		return fmt.Sprint(s["type"])
	case s.properties() == nil && len(s) > 0 && s["description"] == nil:
		return string(encodeJSON(s)) // anyOf, $ref and the like
	case s.properties() == nil:
		return "any"
	}
	names := slices.Sorted(maps.Keys(s.properties()))
	// The required ones come first, as they were declared: a model writes its arguments in this order.
	place := func(name string) uint { return uint(slices.Index(s.list("required"), any(name))) }
	sortBy(names, func(a, b string) int { return cmp.Compare(place(a), place(b)) })
	for i, name := range names {
		optional := "?"
		if s.requires(name) {
			optional = ""
		}
		names[i] = fmt.Sprintf("%q%s: %s", name, optional, s.property(name).signature())
		if help, _ := s.property(name)["description"].(string); help != "" {
			names[i] += " (" + oneLine(help, 200) + ")"
		}
	}
	return "{" + strings.Join(names, ", ") + "}"
}
