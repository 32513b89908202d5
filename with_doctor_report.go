// The doctor's report. Each line is printed as it is found; the addresses come last.

package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
)

type doctorReport struct {
	Catalog
	out     io.Writer
	json    bool
	secrets *Secrets

	mu        sync.Mutex // add-ons may warn at any time
	faults    int
	addresses map[string][]string // the parts of the config that may contact each
}

func (r *doctorReport) ok(topic, format string, args ...any) {
	r.print("ok", Finding{Topic: topic, Text: r.T(format, args...)})
}

// note is for what is worth knowing, and yet no fault.
func (r *doctorReport) note(topic, format string, args ...any) {
	r.print("note", Finding{Topic: topic, Text: r.T(format, args...)})
}

// fault prefers the fix that an error gives on its further lines.
func (r *doctorReport) fault(topic string, err error, fix string) {
	text, own, _ := strings.Cut(err.Error(), "\n")
	r.add(Finding{Topic: topic, Text: text, Fix: cmp.Or(own, r.Catalog[fix], fix)})
}

// warning takes what satchel would say on starting, such as that a skill was skipped.
func (r *doctorReport) warning(text string) {
	r.add(Finding{Topic: "start-up", Text: text, Fix: r.T("correct or remove what this names")})
}

func (r *doctorReport) add(f Finding) {
	r.contacts(f.Topic, f.Addresses...)
	if f.Fix != "" {
		r.print("fault", f)
	} else if f.Text != "" {
		r.print("ok", f)
	}
}

// A report gets pasted into bug reports, so it shows no password or query of any URL, known secret or not.
var doctorPrivate = pattern(`(://)[^/\s]*@|(://[^\s?]*)\?[^\s"']*`)

func (r *doctorReport) clean(text string) string {
	for range 2 { // a URL may have both
		text = doctorPrivate().ReplaceAllString(text, "$1$2")
	}
	return r.secrets.Redact(text)
}

func (r *doctorReport) contacts(who string, addresses ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, address := range addresses {
		if address = r.clean(address); !slices.Contains(r.addresses[address], who) {
			r.addresses[address] = append(r.addresses[address], who)
		}
	}
}

func (r *doctorReport) print(status string, f Finding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if status == "fault" {
		r.faults++
	}
	text, fix := r.clean(f.Text), r.clean(f.Fix)
	if r.json {
		fmt.Fprintln(r.out, visibleText(string(encodeJSON(map[string]string{"status": status, "topic": f.Topic, "text": text, "fix": fix}))))
		return
	}
	if fix != "" {
		status, text = strings.ToUpper(status), text+"\n"+r.T("fix: %s", fix)
	}
	fmt.Fprintf(plainWriter{r.out}, "%-7s %-12s %s\n", status, f.Topic, strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", 21)))
}

// end prints the addresses, and returns the number of faults.
func (r *doctorReport) end(loaded bool) int {
	r.mu.Lock()
	addresses, faults := maps.Clone(r.addresses), r.faults
	r.mu.Unlock()
	if !r.json && loaded {
		fmt.Fprintln(r.out, "\n"+r.T("This config may contact:"))
	} else if !r.json {
		fmt.Fprintln(r.out, "\n"+r.T("The addresses are not all known until the config loads."))
	}
	for _, address := range slices.Sorted(maps.Keys(addresses)) {
		r.print("address", Finding{Topic: strings.Join(addresses[address], ", "), Text: address})
	}
	return faults
}
