package login

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/mcpipe/mcpipe/internal/oauth"
)

// A grant is one login of one user with one client: the family of all the tokens
// that come from one code.
//
// The store has no key to the user's part of it. That is sealed under a key of the
// grant's own, and the key is sealed under each live token, of which the store has
// only hashes. So a copy of the store gives away neither kind of token.
type grant struct {
	Client      string        `json:"client"` // the digest of its id
	RedirectURI string        `json:"redirect_uri"`
	Challenge   string        `json:"challenge"`
	TagKey      string        `json:"tag_key"`
	Tokens      []storedToken `json:"tokens"` // oldest first
	SealedLogin string        `json:"login"`

	id     string
	stored string // the JSON that it was read from
	key    string // empty until the grant has been opened
	login  login
}

// A login is the sealed part of a grant.
type login struct {
	Issuer   string         `json:"issuer"`
	Subject  string         `json:"subject"`
	Tenant   string         `json:"tenant"`
	Roles    []string       `json:"roles"`
	Scopes   []string       `json:"scopes"`
	Claims   oauth.Claims   `json:"claims"`
	Provider providerTokens `json:"provider"`
}

type storedToken struct {
	Hash   string    `json:"hash"`
	Expiry time.Time `json:"expiry"`
	Sealed string    `json:"sealed"` // its tokenData, under the token itself
}

type tokenData struct {
	GrantKey string   `json:"grant_key"`
	Scopes   []string `json:"scopes,omitempty"`
	// Answer is what a refresh token got when it was first used.
	Answer *tokenResponse `json:"answer,omitzero"`

	expiry time.Time
}

// A token is KIND.GRANT.RANDOM.TAG, and its kind has the format version. The tag
// shows that the grant once issued it. So a token that has been replaced is told
// from a guess, however old it is, and the grant need not remember it.
const (
	kindCode    = "mcp1c"
	kindAccess  = "mcp1a"
	kindRefresh = "mcp1r"

	tagLength = 22
	maxTokens = 32 // of a grant; past that, the oldest stops working
)

func newGrant(a *authorization) *grant {
	return &grant{
		Client: a.Client, RedirectURI: a.RedirectURI, Challenge: a.Challenge, TagKey: rand.Text(),
		id: rand.Text(), key: rand.Text() + rand.Text(), login: login{Scopes: a.Scopes},
	}
}

// grantOf returns the id of the grant that a token names, or "" if the token is of none of kinds.
func grantOf(token string, kinds ...string) string {
	parts := strings.SplitN(token, ".", 4)
	if len(parts) < 4 || !slices.Contains(kinds, parts[0]) {
		return ""
	}
	return parts[1]
}

// issued reports whether token is one of g's, live or not.
func (g *grant) issued(token string) bool {
	body := token[:strings.LastIndex(token, ".")+1]
	return equal(token, g.withTag(body))
}

func (g *grant) withTag(body string) string { return body + mac(g.TagKey, body)[:tagLength] }

// issue returns a new token of an opened grant.
func (g *grant) issue(ctx context.Context, kind string, scopes []string, ttl time.Duration) (string, error) {
	token := g.withTag(kind + "." + g.id + "." + rand.Text() + rand.Text() + ".")
	return token, g.keep(ctx, token, &tokenData{GrantKey: g.key, Scopes: scopes}, ttl)
}

// keep makes token work for ttl from now.
func (g *grant) keep(ctx context.Context, token string, data *tokenData, ttl time.Duration) error {
	sealed, err := sealJSON(ctx, token, g.id, ttl, data)
	if err != nil {
		return err
	}
	g.drop(token)
	g.Tokens = append(g.Tokens, storedToken{Hash: digest(token), Expiry: time.Now().Add(ttl), Sealed: sealed})
	g.Tokens = g.Tokens[max(len(g.Tokens)-maxTokens, 0):]
	return nil
}

// drop removes token, and any that has expired.
func (g *grant) drop(token string) {
	hash := digest(token)
	g.Tokens = slices.DeleteFunc(g.Tokens, func(t storedToken) bool { return t.Hash == hash || !t.isLive() })
}

func (t storedToken) isLive() bool { return time.Now().Before(t.Expiry) }

var errNotLive = refuse(codeInvalidGrant, "The code or token has expired, or was already used. Sign in again.")

// open unseals the grant with one of its tokens, or returns errNotLive.
func (g *grant) open(ctx context.Context, token string) (*tokenData, error) {
	hash := digest(token)
	i := slices.IndexFunc(g.Tokens, func(t storedToken) bool { return t.Hash == hash && t.isLive() })
	if i < 0 {
		return nil, errNotLive
	}
	data := &tokenData{expiry: g.Tokens[i].Expiry}
	if err := openJSON(ctx, token, g.id, g.Tokens[i].Sealed, data); err != nil {
		return nil, err
	}
	return data, g.openWithKey(ctx, data.GrantKey)
}

func (g *grant) openWithKey(ctx context.Context, key string) error {
	g.key = key
	return openJSON(ctx, key, g.id, g.SealedLogin, &g.login)
}

// lifetime returns how long the last of the grant's tokens works.
func (g *grant) lifetime() time.Duration {
	longest := time.Second
	for _, t := range g.Tokens {
		longest = max(longest, time.Until(t.Expiry))
	}
	return longest
}
