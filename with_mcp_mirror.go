// Over modern HTTP, a call's tool and the arguments marked x-mcp-header are mirrored in headers, for gateways to route by.

package main

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// mcpMirrored maps each header to the path of its argument.
type mcpMirrored map[string][]string

var (
	mcpHeaderName  = pattern("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	mcpHeaderValue = pattern(`^([!-~]([ -~]*[!-~])?)?$`)
)

// find collects the marks in a part of a schema. They count only where direct: reached by "properties" alone.
func (m mcpMirrored) find(part any, path []string, direct bool) (err error) {
	list, _ := part.([]any)
	for i := 0; i < len(list) && err == nil; i++ {
		err = m.find(list[i], nil, false)
	}
	schema, _ := part.(mcpObject)
	for keyword, value := range schema {
		switch {
		case err != nil:
		case keyword == "x-mcp-header":
			err = m.add(value, schema["type"], path, direct)
		case keyword == "properties":
			for name, property := range Schema(schema).properties() {
				if err := m.find(property, append(slices.Clip(path), name), direct); err != nil {
					return err
				}
			}
		default:
			err = m.find(value, nil, false)
		}
	}
	return err
}

func (m mcpMirrored) add(mark, kind any, path []string, direct bool) error {
	name, _ := mark.(string)
	header := http.CanonicalHeaderKey("Mcp-Param-" + name)
	if !direct || path == nil || !mcpHeaderName().MatchString(name) || m[header] != nil || kind != "string" && kind != "integer" && kind != "boolean" {
		return fmt.Errorf("its x-mcp-header %q breaks the protocol's rules", oneLine(name, 80))
	}
	m[header] = path
	return nil
}

func (m mcpMirrored) header(tool string, args mcpObject) http.Header {
	header := http.Header{"Mcp-Name": {mcpEncodeHeader(tool)}}
	for name, path := range m {
		var value any = args
		for _, key := range path {
			object, _ := value.(mcpObject)
			value = object[key]
		}
		if value != nil {
			header.Set(name, mcpEncodeHeader(fmt.Sprint(value)))
		}
	}
	return header
}

func mcpEncodeHeader(value string) string {
	if wrapped := strings.HasPrefix(value, "=?base64?") && strings.HasSuffix(value, "?="); !wrapped && mcpHeaderValue().MatchString(value) {
		return value
	}
	return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(value)) + "?="
}
