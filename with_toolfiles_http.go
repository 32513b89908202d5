// Request templates. The file fixes the server; ${NAME} is a variable of the environment, and is kept secret.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
)

const toolfileMaxResponse = 8 << 20

type toolfileRequest struct {
	Method  string            `json:"method" enum:"GET,POST,PUT,PATCH,DELETE"`
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
	JSON    any               `json:"json"`
	Form    map[string]string `json:"form"`
	Keep    []string          `json:"keep"` // dotted paths in a JSON response

	origin      string // scheme and host
	base        string // the start of the URL, which holds no argument
	path, query string // templates
}

func (f *toolfile) prepareRequest(a *Agent) (toolfileRun, error) {
	variables, err := f.variables(a.Config)
	if err == nil {
		err = f.splitURL(variables)
	}
	if err != nil {
		return nil, err
	} else if f.HTTP.JSON != nil && f.HTTP.Form != nil {
		return nil, errors.New(`"form" and "json" are both bodies; keep one`)
	}
	authorities := a.Config.LLM.CAFile
	if authorities != "" {
		authorities = a.Config.Path(authorities)
	}
	transport := sync.OnceValues(func() (*http.Transport, error) { return NewTransport(ModelConfig{CAFile: authorities}) })
	return func(ctx context.Context, call *Call) (result Result, err error) {
		client := &http.Client{CheckRedirect: sameOriginOnly, Timeout: seconds(cmp.Or(f.TimeoutSeconds, 30))}
		if client.Transport, err = transport(); err != nil {
			return result, err
		}
		request, err := f.filler(call.Args, variables).request(ctx)
		if err == nil {
			result.Text, err = f.HTTP.send(client, request)
		}
		if failure := new(url.Error); errors.As(err, &failure) {
			err = failure.Err // the rest quotes the URL, which may hold a secret
		}
		return result, err
	}, nil
}

// variables looks up each ${NAME} of the request, and hides its value in every spelling that is sent.
func (f *toolfile) variables(c *Config) (map[string]string, error) {
	variables := map[string]string{}
	for _, template := range toolfileQuoted().FindAllString(string(encodeJSON(f.HTTP)), -1) {
		for _, placeholder := range toolfilePlaceholder().FindAllString(template, -1) {
			if name, isVariable := strings.CutPrefix(strings.TrimSuffix(placeholder, "}"), "${"); isVariable {
				value := c.Getenv(name)
				if value == "" {
					return nil, fmt.Errorf("%s needs the environment variable %s, which is not set", template, name)
				}
				variables[placeholder] = value
				c.Secrets.Add(value, toolfileEscape(value), url.PathEscape(value))
			}
		}
	}
	return variables, nil
}

var toolfileURL = pattern(`^(\$\{\w+\}|https?://[^/?#]+)(/[^?#]*)?(?:\?([^#]*))?$`)

func (f *toolfile) splitURL(variables map[string]string) error {
	r, parts := f.HTTP, toolfileURL().FindStringSubmatch(f.HTTP.URL)
	if parts != nil {
		base, _ := f.filler(nil, variables).fill(parts[1], toolfileAsIs)
		r.base, r.path, r.query = strings.TrimSuffix(base, "/"), parts[2], parts[3]
	}
	address := parseAddress(r.base)
	switch r.origin = address.Scheme + "://" + address.Host; {
	case parts != nil && f.parametersIn(parts[1]) != nil:
		return errors.New(`"url" has an argument in its host; the file must fix the server`)
	case address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		return errors.New(`"url" must start with http:// or https:// and a host, or with a ${VARIABLE} that does`)
	case slices.ContainsFunc(f.parametersIn(r.path), f.optional):
		return errors.New(`"url" has an optional argument in its path; make it required, or give it a default`)
	}
	return nil
}

// toolfileEscape suits a query and a form.
func toolfileEscape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func (f toolfileFiller) request(ctx context.Context) (*http.Request, error) {
	r := f.HTTP
	address, err := f.address()
	if err != nil {
		return nil, err
	}
	method, body, kind := http.MethodGet, "", ""
	if value, given := f.fillJSON(r.JSON); given && value != nil {
		method, body, kind = http.MethodPost, string(encodeJSON(value)), "application/json"
	} else if r.Form != nil {
		form := url.Values{}
		for name, template := range r.Form {
			form[name] = f.fillEach(template, toolfileAsIs)
		}
		method, body, kind = http.MethodPost, form.Encode(), "application/x-www-form-urlencoded"
	}
	request, err := http.NewRequestWithContext(ctx, cmp.Or(r.Method, method), address, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if request.Header.Set("User-Agent", "satchel"); kind != "" {
		request.Header.Set("Content-Type", kind)
	}
	for name, template := range r.Headers {
		if value, whole := f.fill(template, toolfileAsIs); whole { // net/http refuses a line break in it
			request.Header.Set(name, value)
		}
	}
	return request, nil
}

func (f toolfileFiller) address() (string, error) {
	segments := strings.Split(f.HTTP.path, "/")
	for i, template := range segments {
		segments[i], _ = f.fill(template, url.PathEscape)
		// Escaping does nothing to dots, and some servers decode %2F before they resolve them.
		value, _ := f.fill(template, toolfileAsIs)
		if toolfileDots().MatchString(value) && f.parametersIn(template) != nil {
			return "", fmt.Errorf("%s may not be empty, . or .., which would lead to another address", template)
		}
	}
	var pairs []string
	for pair := range strings.SplitSeq(f.HTTP.query, "&") {
		name, template, paired := strings.Cut(pair, "=")
		if !paired || f.parameter(template) == "" {
			name, template = "", pair
		} else {
			name += "="
		}
		for _, value := range f.fillEach(template, toolfileEscape) {
			pairs = append(pairs, name+value)
		}
	}
	return strings.TrimSuffix(f.HTTP.base+strings.Join(segments, "/")+"?"+strings.Join(pairs, "&"), "?"), nil
}

var toolfileDots = pattern(`^$|(^|[/\\])\.\.?($|[/\\;])`)

// fillJSON keeps the type of an argument that stands alone, and drops a key or an item whose argument was left out.
func (f toolfileFiller) fillJSON(template any) (value any, given bool) {
	switch template := template.(type) {
	case string:
		if name := f.parameter(template); name != "" {
			return f.args[name], f.args[name] != nil
		}
		return f.fill(template, toolfileAsIs)
	case []any:
		list := []any{}
		for _, item := range template {
			if value, given := f.fillJSON(item); given {
				list = append(list, value)
			}
		}
		return list, true
	case map[string]any:
		object := map[string]any{}
		for key, item := range template {
			if value, given := f.fillJSON(item); given {
				object[key] = value
			}
		}
		return object, true
	}
	return template, true
}

func (r *toolfileRequest) send(client *http.Client, request *http.Request) (string, error) {
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, toolfileMaxResponse+1))
	text := strings.ToValidUTF8(string(body), "\ufffd")
	var value any
	switch {
	case err != nil:
		return "", err
	case len(body) > toolfileMaxResponse:
		return "", fmt.Errorf("the response is %w of %s", errTooLong, byteCount(toolfileMaxResponse))
	case response.StatusCode >= 300:
		return "", errors.New(joinParagraphs("HTTP "+response.Status, text)) // uncut, so that redaction finds whole secrets
	case r.Keep != nil && decodeJSON(text, &value) == nil:
		return string(encodeJSON(toolfileKeep(value, r.Keep))), nil
	}
	return cmp.Or(text, "HTTP "+response.Status), nil
}

// toolfileKeep prunes JSON to some dotted paths, which pass through lists. Whole responses would fill a small context.
func toolfileKeep(value any, paths []string) any {
	if slices.Contains(paths, "") {
		return value
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			value[i] = toolfileKeep(item, paths)
		}
	case map[string]any:
		below := map[string][]string{}
		for _, path := range paths {
			key, rest, _ := strings.Cut(path, ".")
			below[key] = append(below[key], rest)
		}
		maps.DeleteFunc(value, func(key string, _ any) bool { return below[key] == nil })
		for key, item := range value {
			toolfileKeep(item, below[key])
		}
	}
	return value
}
