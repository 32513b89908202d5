// Checking a value against a schema from schemaRead: the keywords that Schema.checkWith leaves out.

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

var errSchemaLoop = errors.New("a $ref in the schema leads back to itself without going into the value")

// A schemaChecker remembers what each $ref said of each part of one value.
// Without that, a recursive schema with alternatives takes exponential time.
type schemaChecker struct {
	verdicts map[schemaVisit]error
	looped   bool
}

type schemaVisit struct{ schema, value string }

// schemaCheck returns the first thing that is wrong with a JSON text.
func schemaCheck(root Schema, text string) error {
	value, err := schemaDecode(text)
	if err != nil {
		return err
	}
	c := &schemaChecker{verdicts: map[schemaVisit]error{}}
	if err = c.check(root, value, ""); c.looped {
		return errSchemaLoop
	}
	return err
}

func (c *schemaChecker) check(s Schema, value any, path string) (err error) {
	if len(s) == 0 {
		return nil
	}
	switch value := value.(type) {
	case json.Number:
		err = schemaCheckNumber(s, value, path)
	case string:
		err = schemaCheckString(s, value, path)
	case []any:
		err = c.array(s, value, path)
	case map[string]any:
		err = c.object(s, value, path)
	}
	basics := s
	if s["prefixItems"] != nil { // then items is only about the rest, which array has seen to
		basics = maps.Clone(s)
		delete(basics, "items")
	}
	return cmp.Or(basics.checkWith(c.check, value, path), err, schemaCheckChoice(s, value, path), c.ref(s, value, path), c.logic(s, value, path))
}

func schemaFault(path, format string, args ...any) error {
	return errors.New(describePath(path) + " " + fmt.Sprintf(format, args...))
}

func (c *schemaChecker) ref(s Schema, value any, path string) error {
	target, _ := s["$ref"].(Schema)
	if target == nil {
		return nil
	}
	visit := schemaVisit{schema: fmt.Sprintf("%p", target)}
	if kind := jsonType(value); kind == "object" || kind == "array" {
		visit.value = fmt.Sprintf("%s %p", path, value)
	} else {
		visit.value = fmt.Sprintf("%s %s", path, encodeJSON(value))
	}
	verdict, seen := c.verdicts[visit]
	if !seen {
		c.verdicts[visit] = errSchemaLoop
		verdict = c.check(target, value, path)
		c.verdicts[visit] = verdict
	}
	c.looped = c.looped || verdict == errSchemaLoop
	return verdict
}

func (c *schemaChecker) logic(s Schema, value any, path string) error {
	if faults := c.faults(s.list("allOf"), value, path); faults != nil {
		return errors.New(faults[0])
	}
	for _, keyword := range []string{"anyOf", "oneOf"} {
		forms := s.list(keyword)
		if faults := c.faults(forms, value, path); forms != nil && len(faults) == len(forms) {
			return schemaFault(path, "fits none of its forms (%s)", oneLine(strings.Join(faults, "; or "), 600))
		} else if keyword == "oneOf" && len(forms)-len(faults) > 1 {
			return schemaFault(path, "fits more than one of the forms in oneOf")
		}
	}
	if not := s.child("not"); not != nil && c.check(not, value, path) == nil {
		return schemaFault(path, "is not allowed here")
	}
	if s["if"] == nil {
		return nil
	} else if c.check(s.child("if"), value, path) == nil {
		return c.check(s.child("then"), value, path)
	}
	return c.check(s.child("else"), value, path)
}

func (c *schemaChecker) faults(forms []any, value any, path string) (faults []string) {
	for _, form := range forms {
		if err := c.check(form.(map[string]any), value, path); err != nil {
			faults = append(faults, err.Error())
		}
	}
	return faults
}

// schemaCheckChoice, like schemaCheckNumber, is exact where checkWith compares floats.
func schemaCheckChoice(s Schema, value any, path string) error {
	equal := func(choice any) bool { return bytes.Equal(encodeJSON(choice), encodeJSON(value)) }
	if only, fixed := s["const"]; fixed && !equal(only) {
		return schemaFault(path, "must be %s", encodeJSON(only))
	} else if s["enum"] != nil && !slices.ContainsFunc(s.list("enum"), equal) {
		return schemaFault(path, "must be one of %s", encodeJSON(s["enum"]))
	}
	return nil
}

func schemaCheckNumber(s Schema, number json.Number, path string) error {
	if strings.Contains(string(number), ".") && s.checkType(0.5, path) != nil {
		return s.checkType(0.5, path)
	}
	for _, bound := range []struct {
		keyword, words string
		least, most    int // of the comparison with the bound
	}{{"minimum", "at least", 0, 1}, {"exclusiveMinimum", "more than", 1, 1}, {"maximum", "at most", -1, 0}, {"exclusiveMaximum", "less than", -1, -1}} {
		if limit := s[bound.keyword]; limit != nil {
			if order := schemaExact(number).Cmp(schemaExact(limit)); order < bound.least || order > bound.most {
				return schemaFault(path, "must be %s %v", bound.words, limit)
			}
		}
	}
	if step := s["multipleOf"]; step != nil && !new(big.Rat).Quo(schemaExact(number), schemaExact(step)).IsInt() {
		return schemaFault(path, "must be a multiple of %v", step)
	}
	return nil
}

// schemaCheckCount applies a pair of keywords such as minItems and maxItems.
func schemaCheckCount(s Schema, pair string, n int, things, path string) error {
	if least := s["min"+pair]; float64(n) < numberOf(least) {
		return schemaFault(path, "must have at least %v %s, not %d", least, things, n)
	} else if most := s["max"+pair]; float64(n) > numberOf(most) {
		return schemaFault(path, "must have at most %v %s, not %d", most, things, n)
	}
	return nil
}

func schemaCheckString(s Schema, text, path string) error {
	if expression, _ := s["pattern"].(*regexp.Regexp); expression != nil && !expression.MatchString(text) {
		return schemaFault(path, "must match the pattern %s", expression)
	} else if format, _ := s["format"].(string); format != "" && !schemaFormat(format)(text) {
		return schemaFault(path, "must have the format %s", format)
	}
	return schemaCheckCount(s, "Length", utf8.RuneCountInString(text), "characters", path)
}

func (c *schemaChecker) array(s Schema, items []any, path string) error {
	prefix, seen, contained := s.list("prefixItems"), map[string]bool{}, 0
	for i, item := range items {
		at := fmt.Sprintf("%s[%d]", path, i)
		if prefix != nil {
			form := s.child("items")
			if i < len(prefix) {
				form = prefix[i].(map[string]any)
			}
			if err := c.check(form, item, at); err != nil {
				return err
			}
		}
		if s["uniqueItems"] == true {
			if seen[string(encodeJSON(item))] = true; len(seen) <= i {
				return schemaFault(at, "repeats an earlier item")
			}
		}
		if s["contains"] != nil && c.check(s.child("contains"), item, at) == nil {
			contained++
		}
	}
	if s["contains"] != nil {
		limits := Schema{"min": cmp.Or[any](s["minContains"], 1.0), "max": s["maxContains"]}
		if err := schemaCheckCount(limits, "", contained, `items that fit "contains"`, path); err != nil {
			return err
		}
	}
	return schemaCheckCount(s, "Items", len(items), "items", path)
}

func (c *schemaChecker) object(s Schema, object map[string]any, path string) error {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		at := strings.TrimPrefix(path+"."+key, ".")
		if err := c.check(s.child("propertyNames"), key, at); err != nil {
			return fmt.Errorf("the key %w", err)
		}
		if err := cmp.Or(
			c.patterned(s, key, object[key], at),
			c.check(s.child("dependentSchemas").child(key), object, path),
			schemaCheckCompanions(s.child("dependentRequired").list(key), object, at),
		); err != nil {
			return err
		}
	}
	return schemaCheckCount(s, "Properties", len(object), "keys", path)
}

func schemaCheckCompanions(names []any, object map[string]any, path string) error {
	for _, name := range names {
		if _, present := object[name.(string)]; !present {
			return schemaFault(path, "needs %q beside it", name)
		}
	}
	return nil
}

// patterned also applies additionalProperties, which checkWith passes over where there are patterns.
func (c *schemaChecker) patterned(s Schema, key string, value any, path string) error {
	patterns, present := s["patternProperties"].([]schemaPatterned)
	covered := !present || s.property(key) != nil
	for _, p := range patterns {
		if p.keys.MatchString(key) {
			if err := c.check(p.schema, value, path); err != nil {
				return err
			}
			covered = true
		}
	}
	if covered {
		return nil
	} else if s["additionalProperties"] == false {
		return schemaFault(path, "is not an allowed key")
	}
	return c.check(s.child("additionalProperties"), value, path)
}

var (
	schemaUUID  = pattern(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	schemaEmail = pattern(`^[\w!#$%&'*+/=?^{|}~-]+(\.[\w!#$%&'*+/=?^{|}~-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*$`)
	schemaURI   = pattern(`^[A-Za-z][A-Za-z0-9+.-]*:([\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*$`)
	// time.Parse alone also takes a one-digit hour, a decimal comma and an offset of 24 hours.
	schemaTime = pattern(`^\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`)
)

// schemaFormat returns the test of a format, or nil.
func schemaFormat(name string) func(string) bool {
	switch name {
	case "date":
		return func(text string) bool { _, err := time.Parse(time.DateOnly, text); return err == nil }
	case "date-time":
		return func(text string) bool {
			_, err := time.Parse(time.RFC3339, text)
			return err == nil && schemaTime().MatchString(text[len("2006-01-02T"):])
		}
	case "time":
		return func(text string) bool { return schemaFormat("date-time")("2000-01-01T" + text) }
	case "email":
		return schemaEmail().MatchString
	case "uri":
		return func(text string) bool { _, err := url.Parse(text); return err == nil && schemaURI().MatchString(text) }
	case "uuid":
		return schemaUUID().MatchString
	case "ipv4", "ipv6":
		return func(text string) bool {
			address, err := netip.ParseAddr(text)
			return err == nil && address.Zone() == "" && address.Is4() == (name == "ipv4")
		}
	}
	return nil
}
