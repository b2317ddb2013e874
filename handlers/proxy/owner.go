package proxy

import (
	"hash/maphash"
	"net/http"
	"net/netip"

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
		o = anonymousOwner(req.HTTP)
		if info := req.ClientInfo(); info != nil {
			o.program = info.Name
		}
		if !u.TrustAddresses && !isLocal(req.HTTP) {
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
	case req.HTTP != nil && (req.ConnectionID == "" || isLocal(req.HTTP)):
		o = anonymousOwner(req.HTTP)
	default:
		o.session = req.ConnectionID
	}
	o.stateless = true
	return o
}

// forwardingHeaders show that a request has come through a proxy.
var forwardingHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Real-Ip", "Via"}

// distinguishingHeaders differ between clients, though nothing here has checked them.
var distinguishingHeaders = append([]string{"Authorization", "X-Api-Key", "Origin", "User-Agent"}, forwardingHeaders...)

var headerSeed = maphash.MakeSeed()

func anonymousOwner(r *http.Request) owner {
	var hash maphash.Hash
	hash.SetSeed(headerSeed)
	for _, name := range distinguishingHeaders {
		for _, value := range r.Header[name] {
			hash.WriteString(value)
		}
		hash.WriteByte('\n')
	}
	return owner{address: addressOf(r), headers: hash.Sum64()}
}

// addressOf returns the client's IP address. Middleware may have set it without a port.
func addressOf(r *http.Request) netip.Addr {
	if withPort, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		return withPort.Addr().Unmap()
	}
	address, _ := netip.ParseAddr(r.RemoteAddr) // a Unix socket has none
	return address.Unmap()
}

// isLocal reports whether a request comes straight from this machine, and so is taken to be from its one user.
func isLocal(r *http.Request) bool {
	for _, name := range forwardingHeaders {
		if r.Header[name] != nil {
			return false
		}
	}
	return addressOf(r).IsLoopback()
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
