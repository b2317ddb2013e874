package protocol

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpipe/mcpipe/internal/encode"
)

// An Implementation names a client or a server. What a client says of itself
// is unverified: do not base access on it.
type Implementation struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Title       string `json:"title,omitzero"`
	Description string `json:"description,omitzero"`
	WebsiteURL  string `json:"websiteUrl,omitzero"`
	Icons       []Icon `json:"icons,omitzero"`
}

// Supported marks a capability that has no settings.
type Supported struct{}

// ClientCapabilities say what a client can do; nil means that it cannot.
type ClientCapabilities struct {
	Roots        *Supported                `json:"roots,omitzero"`
	Sampling     *Supported                `json:"sampling,omitzero"`
	Elicitation  *ElicitationCapability    `json:"elicitation,omitzero"`
	Extensions   map[string]jsontext.Value `json:"extensions,omitzero"`
	Experimental map[string]jsontext.Value `json:"experimental,omitzero"`
}

// ElicitationCapability lists the modes of elicitation. None means forms.
type ElicitationCapability struct {
	Form *Supported `json:"form,omitzero"`
	URL  *Supported `json:"url,omitzero"`
}

// ServerCapabilities say what a server offers; nil means that it does not.
type ServerCapabilities struct {
	Tools        *ListCapability           `json:"tools,omitzero"`
	Resources    *ListCapability           `json:"resources,omitzero"`
	Prompts      *ListCapability           `json:"prompts,omitzero"`
	Completions  *Supported                `json:"completions,omitzero"`
	Logging      *Supported                `json:"logging,omitzero"`
	Extensions   map[string]jsontext.Value `json:"extensions,omitzero"`
	Experimental map[string]jsontext.Value `json:"experimental,omitzero"`
}

// A ListCapability says which changes a server announces.
type ListCapability struct {
	ListChanged bool `json:"listChanged,omitzero"`
	Subscribe   bool `json:"subscribe,omitzero"` // resources only
}

// InitializeParams are the parameters of initialize.
type InitializeParams struct {
	Version      Version        `json:"protocolVersion"`
	Capabilities jsontext.Value `json:"capabilities,omitzero"`
	ClientInfo   jsontext.Value `json:"clientInfo,omitzero"`
}

// DiscoverResult describes a server. It answers both server/discover and initialize.
type DiscoverResult struct {
	Info         Implementation     `json:"serverInfo"`
	Capabilities ServerCapabilities `json:"capabilities"`
	Instructions string             `json:"instructions,omitzero"`
	Cache        CacheHint          `json:"-"`
}

// AppendJSON implements [Result].
func (r *DiscoverResult) AppendJSON(dst []byte, v Version) ([]byte, error) {
	o := encode.Begin(dst)
	info, capabilities := r.Info, r.Capabilities
	if v < V20251125 {
		info.Description, info.WebsiteURL, info.Icons = "", "", nil
	}
	if v < V20250618 {
		info.Title = ""
	}
	if v < V20250326 {
		capabilities.Completions = nil
	}
	if v.Stateless() {
		o.Value("supportedVersions", versions)
	} else {
		o.String("protocolVersion", string(v))
		o.Value("serverInfo", &info)
	}
	o.Value("capabilities", &capabilities)
	o.Optional("instructions", r.Instructions)
	addCache(&o, r.Cache, v)
	return o.End()
}
