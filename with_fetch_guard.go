// Where web_fetch may go. The guard is the client's transport, so a redirect is checked like a first request.

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
)

type fetchGuard struct {
	fetchConfig
	open    *http.Transport // for listed hosts, and for the proxy
	guarded *http.Transport // it looks at the very address that it connects to, so DNS cannot answer twice
	lookup  func(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A fetchRefusal has a reason for the model, and a fix for the user.
type fetchRefusal struct{ reason, fix string }

func (r *fetchRefusal) Error() string { return r.reason }

func fetchPrivateRefusal(host string) error {
	return &fetchRefusal{host + " is not a public address", `To let web_fetch reach a host of your own, list it in "fetch": {"private_hosts": [...]}.`}
}

func fetchNewGuard(config fetchConfig) (*fetchGuard, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	open, err := NewTransport(ModelConfig{CAFile: config.CAFile})
	if err != nil {
		return nil, fmt.Errorf("fetch.%w", err)
	}
	if config.Proxy != "" {
		open.Proxy = http.ProxyURL(parseAddress(config.Proxy))
	}
	guarded := open.Clone()
	guarded.Proxy, guarded.DialContext = nil, (&net.Dialer{Control: fetchCheckDial}).DialContext
	return &fetchGuard{config, open, guarded, net.DefaultResolver.LookupNetIP}, nil
}

var fetchHostForm = pattern(`^((\*\.)?[\w.-]+|\[[0-9a-fA-F:.]+\])(:\d+)?$`)

func (c fetchConfig) check() error {
	for _, host := range slices.Concat(c.PrivateHosts, c.OnlyHosts) {
		if !fetchHostForm().MatchString(host) {
			return fmt.Errorf("%q in fetch.private_hosts or fetch.only_hosts is not a host; write NAME, *.NAME or NAME:PORT", host)
		}
	}
	for origin := range c.Headers {
		if scheme, host, _ := strings.Cut(origin, "://"); scheme != "http" && scheme != "https" || !fetchHostForm().MatchString(host) {
			return fmt.Errorf("%q in fetch.headers is not an origin; write https://NAME or http://NAME:PORT, with no path", origin)
		}
	}
	if proxy := parseAddress(c.Proxy); c.Proxy != "" && (proxy.Host == "" || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme)) {
		return errors.New("fetch.proxy is not a URL; write http://NAME:PORT")
	}
	return nil
}

func (g *fetchGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := g.route(request)
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context()) // what is added here must not follow a redirect
	request.Header.Del("Referer")
	request.Header.Set("User-Agent", "satchel")
	for origin, headers := range g.Headers {
		if to := parseAddress(origin); to.Scheme == request.URL.Scheme && fetchPort(to) == fetchPort(request.URL) && fetchListed(request.URL, to.Host) {
			for name, value := range headers {
				request.Header.Set(name, value)
			}
		}
	}
	return transport.RoundTrip(request)
}

// route chooses the transport for one hop, or refuses it.
func (g *fetchGuard) route(request *http.Request) (*http.Transport, error) {
	switch address := request.URL; {
	case address.Scheme != "http" && address.Scheme != "https":
		return nil, &fetchRefusal{reason: "only http:// and https:// addresses can be fetched"}
	case !fetchHostForm().MatchString(strings.TrimSuffix(address.Host, ":")) || address.Host[0] == '*':
		return nil, &fetchRefusal{reason: fmt.Sprintf("%q is not a host name in ASCII", address.Host)}
	case fetchListed(address, g.PrivateHosts...):
		return g.open, nil
	case g.OnlyHosts != nil && !fetchListed(address, g.OnlyHosts...):
		allowed := oneLine(strings.Join(slices.Concat(g.OnlyHosts, g.PrivateHosts), ", "), 400)
		return nil, &fetchRefusal{address.Host + " is not among the allowed hosts: " + allowed, "To allow it, add it to fetch.only_hosts."}
	}
	if proxy, err := g.open.Proxy(request); proxy == nil {
		return g.guarded, err
	}
	return g.open, g.checkProxied(request.Context(), fetchHost(request.URL))
}

// Besides the names that are local by convention, these are the numbers, such as 127.1, that resolvers take for addresses.
var fetchLocalName = pattern(`^[^.]*$|\.(localhost|local|localdomain|internal|lan|home\.arpa|\d+|0x[0-9a-f]*|)$`)

// checkProxied does what can be done when it is the proxy that connects.
func (g *fetchGuard) checkProxied(ctx context.Context, host string) error {
	var addresses []netip.Addr
	if literal, err := netip.ParseAddr(host); err == nil {
		addresses = append(addresses, literal)
	} else if fetchLocalName().MatchString(host) {
		return fetchPrivateRefusal(host)
	} else if addresses, _ = g.lookup(ctx, "ip", host); len(addresses) == 0 && g.OnlyHosts == nil && !g.TrustProxy {
		return &fetchRefusal{host + " does not resolve here, so it cannot be told from a private address",
			`If only your proxy can resolve it, list it in fetch.only_hosts, or leave all such names to the proxy with "fetch": {"trust_proxy": true}.`}
	}
	if slices.ContainsFunc(addresses, fetchPrivate) {
		return fetchPrivateRefusal(host)
	}
	return nil
}

func fetchCheckDial(_, address string, _ syscall.RawConn) error {
	if to, err := netip.ParseAddrPort(address); err != nil || fetchPrivate(to.Addr()) {
		return fetchPrivateRefusal(address)
	}
	return nil
}

// fetchPrivate reports whether an address is anything but a public one.
func fetchPrivate(address netip.Addr) bool {
	address = address.WithZone("").Unmap()
	in := func(ranges ...string) bool {
		return slices.ContainsFunc(ranges, func(r string) bool { return netip.MustParsePrefix(r).Contains(address) })
	}
	switch {
	case in("64:ff9b::/96"): // NAT64 carries an IPv4 address
		return fetchPrivate(netip.AddrFrom4([4]byte(address.AsSlice()[12:])))
	case address.Is6(): // 6to4 and Teredo lead to IPv4 addresses too, and no site needs them
		return !in("2000::/3") || in("2001::/23", "2001:db8::/32", "2002::/16")
	}
	// 100.64/10 is carriers' and VPNs'. 168.63.129.16 looks public, but on Azure it is the host machine.
	return !address.IsGlobalUnicast() || address.IsPrivate() ||
		in("0.0.0.0/8", "100.64.0.0/10", "168.63.129.16/32", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4")
}

func fetchHost(address *url.URL) string {
	return strings.TrimSuffix(strings.ToLower(address.Hostname()), ".")
}

// fetchListed matches NAME, *.NAME and NAME:PORT.
func fetchListed(address *url.URL, hosts ...string) bool {
	return slices.ContainsFunc(hosts, func(host string) bool {
		listed := &url.URL{Host: host}
		suffix, wild := strings.CutPrefix(fetchHost(listed), "*")
		named := fetchHost(address) == suffix || wild && strings.HasSuffix(fetchHost(address), suffix)
		return named && (listed.Port() == "" || listed.Port() == fetchPort(address))
	})
}
