package proxy

import (
	"hash/maphash"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/mcpipe/mcpipe/pipeline"
)

// An owner is whom an upstream session serves.
type owner struct {
	caller  string // the [pipeline.Caller.Key]
	session string // the id of the client's session, if it has one
	// capabilities are those of a client without a session. An upstream session has only one set.
	capabilities string
	stateless    bool // the upstream keeps no state, so the owner's clients may be many

	// These tell anonymous clients apart.
	address netip.Addr
	headers uint64 // a keyed hash of the distinguishingHeaders
	program string // the name that the client gives itself
	// request is set if nothing says that the client's next request is the same person's.
	request *http.Request
}

func (u *upstream) ownerOf(req *pipeline.Request) owner {
	if u.stateless.Load() {
		return u.statelessOwner(req)
	}
	if req.ConnectionID != "" {
		return owner{caller: req.Caller().Key(), session: req.ConnectionID}
	}
	o := owner{caller: req.Caller().Key()}
	if o.caller == "" && req.HTTP != nil {
		var local bool
		o, local = anonymousOwner(req.HTTP)
		if info := req.ClientInfo(); info != nil {
			o.program = info.Name
		}
		if !u.TrustAddresses && !local {
			o.request = req.HTTP
		}
	}
	o.capabilities = string(handshakeCapabilities(req))
	return o
}

// statelessOwner returns the owner for an upstream that keeps no sessions. A process,
// a connection and credentials are for one caller all the same.
func (u *upstream) statelessOwner(req *pipeline.Request) (o owner) {
	switch {
	case u.URL != "" && (u.Credentials == nil || req.Caller() == nil): // these requests all look alike upstream
	case req.Caller() != nil:
		o.caller = req.Caller().Key()
	case req.HTTP == nil:
		o.session = req.ConnectionID
	default:
		var local bool
		o, local = anonymousOwner(req.HTTP)
		if !local && req.ConnectionID != "" {
			o = owner{session: req.ConnectionID}
		}
	}
	o.stateless = true
	return o
}

// distinguishingHeaders differ between clients, though nothing here has checked them.
var distinguishingHeaders = []struct {
	name      string
	forwarded bool // it shows that the request has come through a proxy
}{
	{"Authorization", false}, {"X-Api-Key", false}, {"Origin", false}, {"User-Agent", false},
	{"Forwarded", true}, {"X-Forwarded-For", true}, {"X-Real-Ip", true}, {"Via", true},
}

var headerSeed = maphash.MakeSeed()

// anonymousOwner also reports whether r comes straight from this machine, and so is taken to be from its one user.
func anonymousOwner(r *http.Request) (o owner, local bool) {
	o.address = addressOf(r)
	// A reverse proxy that adds no header may still pass on its public name, or speak HTTP/1.0 as nginx does.
	local = o.address.IsLoopback() && isLoopbackHost(r.Host) && r.ProtoAtLeast(1, 1)
	var hash maphash.Hash
	hash.SetSeed(headerSeed)
	for _, header := range distinguishingHeaders {
		for _, value := range r.Header[header.name] {
			hash.WriteString(value)
			local = local && !header.forwarded
		}
		hash.WriteByte('\n')
	}
	o.headers = hash.Sum64()
	return o, local
}

func isLoopbackHost(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	if strings.EqualFold(host, "localhost") {
		return true
	}
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || address.IsUnspecified() // people copy 0.0.0.0 from where a server says that it listens
}

// addressOf returns the client's IP address. Middleware may have set it without a port.
func addressOf(r *http.Request) netip.Addr {
	if withPort, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		return withPort.Addr().Unmap()
	}
	address, _ := netip.ParseAddr(r.RemoteAddr) // a Unix socket has none
	return address.Unmap()
}

// holder returns whose share of an upstream's sessions the owner's counts toward.
func (o owner) holder() owner { return owner{caller: o.caller, address: o.address} }

// audience returns the clients of the owner, or nil if those cannot be told from others.
func (o owner) audience() *pipeline.Audience {
	switch {
	case o.session != "":
		return &pipeline.Audience{Session: o.session}
	case o.caller != "":
		return &pipeline.Audience{Caller: o.caller}
	}
	return nil
}
